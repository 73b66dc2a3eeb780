//! Finds a NaN or an infinity in a value. serde_json silently writes either as `null`.

use std::fmt;

use serde::Serialize;
use serde::ser::{self, Serializer};

pub(super) fn is_finite<T: Serialize + ?Sized>(value: &T) -> bool {
    value.serialize(Search).is_ok()
}

/// A serializer that writes nothing, and fails at the first number that is not finite.
struct Search;

macro_rules! leaves {
    ($($method:ident($($argument:ty),*) -> $result:ty = $value:expr;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$result, fmt::Error> {
            Ok($value)
        }
    )*};
    ($($method:ident($($argument:ty),*))*) => {
        leaves!($($method($($argument),*) -> () = ();)*);
    };
}

macro_rules! wrappers {
    ($receiver:ty: $($method:ident($($argument:ty),*))*) => {$(
        fn $method<T>(self: $receiver, $(_: $argument,)* value: &T) -> fmt::Result
        where
            T: Serialize + ?Sized,
        {
            value.serialize(Search)
        }
    )*};
}

macro_rules! containers {
    ($($name:ident { $($methods:tt)* })*) => {$(
        impl ser::$name for Search {
            type Ok = ();
            type Error = fmt::Error;
            wrappers!(&mut Self: $($methods)*);
            leaves!(end());
        }
    )*};
}

impl Serializer for Search {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> fmt::Result {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> fmt::Result {
        if number.is_finite() { Ok(()) } else { Err(fmt::Error) }
    }

    leaves! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_none() serialize_unit()
        serialize_unit_struct(&str) serialize_unit_variant(&str, u32, &str)
    }

    wrappers! {
        Self: serialize_some() serialize_newtype_struct(&str)
        serialize_newtype_variant(&str, u32, &str)
    }

    leaves! {
        serialize_seq(Option<usize>) -> Self = Self;
        serialize_tuple(usize) -> Self = Self;
        serialize_tuple_struct(&str, usize) -> Self = Self;
        serialize_tuple_variant(&str, u32, &str, usize) -> Self = Self;
        serialize_map(Option<usize>) -> Self = Self;
        serialize_struct(&str, usize) -> Self = Self;
        serialize_struct_variant(&str, u32, &str, usize) -> Self = Self;
    }
}

containers! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&str) }
    SerializeStructVariant { serialize_field(&str) }
}
