//! Keys, as bytes that sort the way the keys do.
//!
//! Not through serde: it sees a time as text of varying length, which sorts wrongly.

use sagafold::model::Time;
use sagafold::{Name, Status};
use ulid::Ulid;

/// What a [`Table`](crate::Table) can be keyed by: integers, `bool`, text, times, dates, ULIDs,
/// statuses, and options and tuples of those. Rows are kept in the order of their keys.
///
/// For a type of your own, delegate both functions to one of these.
pub trait Key: Sized {
    /// Adds the key to `out`.
    fn write(&self, out: &mut Vec<u8>);

    /// Takes a key from the front of `bytes`.
    fn read(bytes: &mut &[u8]) -> Option<Self>;
}

/// The beginning of a `K`: the first parts of a tuple, or the first characters of a text.
pub trait Prefix<K> {
    /// Adds to `out` what every such key begins with.
    fn write_prefix(&self, out: &mut Vec<u8>);
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        // Flipping the sign bit puts negative numbers first.
        impl Key for $int {
            fn write(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&(self ^ Self::MIN).to_be_bytes());
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                let number = bytes.split_off(..size_of::<Self>())?.try_into().ok()?;
                Some(Self::from_be_bytes(number) ^ Self::MIN)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

macro_rules! texts {
    ($($text:ty),*) => {$(
        // UTF-8 has no 0xFF, so adding 1 to each byte leaves 0 free to end the text.
        impl Key for $text {
            fn write(&self, out: &mut Vec<u8>) {
                <str as Prefix<Self>>::write_prefix(self, out);
                out.push(0);
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                let length = bytes.iter().position(|&byte| byte == 0)?;
                let text = bytes.split_off(..=length)?[..length].iter().map(|byte| byte - 1);
                String::from_utf8(text.collect()).ok().map(Self::from)
            }
        }

        impl Prefix<$text> for str {
            fn write_prefix(&self, out: &mut Vec<u8>) {
                out.extend(self.bytes().map(|byte| byte + 1));
            }
        }
    )*};
}

texts!(String, Name);

macro_rules! stand_ins {
    ($($key:ty: $stand_in:ty = $to:expr, $from:expr;)*) => {$(
        impl Key for $key {
            fn write(&self, out: &mut Vec<u8>) {
                let to: fn(&Self) -> $stand_in = $to;
                to(self).write(out);
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                <$stand_in>::read(bytes).and_then($from)
            }
        }
    )*};
}

stand_ins! {
    bool: u8 = |&it| it.into(), |it| Some(it != 0);
    Ulid: u128 = |it| it.0, |it| Some(Ulid(it));
    Status: u8 = |&it| it as u8, |it| Status::ALL.get(usize::from(it)).copied();
    Time: (i64, u32) = |it| (it.timestamp(), it.timestamp_subsec_nanos()),
        |(seconds, nanos)| Time::from_timestamp(seconds, nanos);
    chrono::NaiveDate: i32 = chrono::Datelike::num_days_from_ce,
        chrono::NaiveDate::from_num_days_from_ce_opt;
}

/// The key of a table with one row.
impl Key for () {
    fn write(&self, _: &mut Vec<u8>) {}

    fn read(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

impl<K: Key> Key for Option<K> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|key| key.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        if bool::read(bytes)? { K::read(bytes).map(Some) } else { Some(None) }
    }
}

macro_rules! tuples {
    ($($parts:tt begins with $($prefix:ty),*;)*) => {$(
        tuples!(@key $parts);
        $(tuples!(@prefix $parts $prefix);)*
    )*};
    (@key ($($part:ident $at:tt),*)) => {
        impl<$($part: Key),*> Key for ($($part),*) {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$at.write(out);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($part::read(bytes)?),*))
            }
        }
    };
    (@prefix ($($part:ident $at:tt),*) $prefix:ty) => {
        impl<$($part: Key),*> Prefix<($($part),*)> for $prefix {
            fn write_prefix(&self, out: &mut Vec<u8>) {
                self.write(out);
            }
        }
    };
}

tuples! {
    (A 0, B 1) begins with A;
    (A 0, B 1, C 2) begins with A, (A, B);
    (A 0, B 1, C 2, D 3) begins with A, (A, B), (A, B, C);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn keys() -> impl Strategy<Value = (String, Option<i64>, Time)> {
        let time = (-2..2i64, prop_oneof![Just(0), Just(500_000_000), 0..1_000_000_000u32]);
        let time = time.prop_map(|(seconds, nanos)| Time::from_timestamp(seconds, nanos).unwrap());
        let number = prop::option::of(prop_oneof![-1..2i64, any::<i64>()]);
        ("[\0\u{1}a\u{10FFFF}]{0,2}", number, time)
    }

    proptest! {
        #[test]
        fn bytes_sort_as_keys_do_and_read_back(a in keys(), b in keys()) {
            let (mut of_a, mut of_b) = (Vec::new(), Vec::new());
            a.write(&mut of_a);
            b.write(&mut of_b);
            prop_assert_eq!(of_a.cmp(&of_b), a.cmp(&b));
            prop_assert_eq!(Key::read(&mut &of_a[..]), Some(a));
        }
    }
}
