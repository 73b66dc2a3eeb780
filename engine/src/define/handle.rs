//! Typed handles to values that will exist when the saga runs.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that can be stored: an input, an output or a signal. Anything that serde can write and
/// read back is one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a saga's log",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to it, and let it own its data"
)]
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// A handle to the saga's input or a step's output. Pass it to a later step as its argument.
pub struct Out<T> {
    pub(super) id: ValueId,
    value: PhantomData<fn() -> T>,
}

/// A value's place among those of one plan.
#[derive(Clone, Copy, Debug)]
pub struct ValueId {
    pub(super) plan: u64,
    pub(super) index: usize,
}

impl<T> Out<T> {
    pub(super) fn new(id: ValueId) -> Self {
        Self { id, value: PhantomData }
    }
}

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

/// How handles are put together into one argument.
#[derive(Debug)]
pub enum Wiring {
    Nothing,
    One(ValueId),
    All(Vec<Wiring>),
}

/// What a step takes: a handle, a tuple of handles, or `()`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handle to one of the saga's values",
    label = "expected `s.input()`, an earlier step's output, a tuple of those, or `()`",
    note = "a step gives its handle once it has an ending: `.compensate(..)`, `.read_only()`, \
            `.pivot()`, `.until_done()` or `.on_commit()`; a child or a wait, with `.output()`"
)]
pub trait Args {
    /// What the step's functions receive.
    type Value: Data;

    #[doc(hidden)]
    fn wiring(self) -> Wiring;
}

impl Args for () {
    type Value = ();

    fn wiring(self) -> Wiring {
        Wiring::Nothing
    }
}

impl<T: Data> Args for Out<T> {
    type Value = T;

    fn wiring(self) -> Wiring {
        Wiring::One(self.id)
    }
}

/// What a fan-out takes: a handle to a list, or a tuple of that and further handles.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handle to a list",
    label = "expected an `Out<Vec<_>>`, or a tuple that begins with one",
    note = "`s.compute(..)` takes a list out of a larger value"
)]
pub trait Each {
    /// What the step's functions receive: the item, or a tuple of it and the further values.
    type Value: Data;

    /// The list, and the rest.
    #[doc(hidden)]
    fn wiring(self) -> (Wiring, Wiring);
}

impl<T: Data> Each for Out<Vec<T>> {
    type Value = T;

    fn wiring(self) -> (Wiring, Wiring) {
        (Wiring::One(self.id), Wiring::Nothing)
    }
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<First: Args, $($name: Args),*> Args for (First, $($name),*) {
            type Value = (First::Value, $($name::Value),*);

            fn wiring(self) -> Wiring {
                Wiring::All(vec![self.0.wiring(), $(self.$index.wiring()),*])
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Data, $($name: Args),*> Each for (Out<Vec<T>>, $($name),*) {
            type Value = (T, $($name::Value),*);

            fn wiring(self) -> (Wiring, Wiring) {
                (Wiring::One(self.0.id), Wiring::All(vec![$(self.$index.wiring()),*]))
            }
        }
    )*};
}

tuples!((B 1) (B 1, C 2) (B 1, C 2, D 3) (B 1, C 2, D 3, E 4) (B 1, C 2, D 3, E 4, F 5));
