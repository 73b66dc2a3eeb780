//! The typed name of a signal.

use std::marker::PhantomData;

/// A signal's name and the type of its value, shared by the saga that waits and whoever sends.
///
/// ```
/// const PAID: sagafold::Signal<u64> = sagafold::Signal::new("paid");
/// ```
#[derive(Debug)]
pub struct Signal<T> {
    name: &'static str,
    value: PhantomData<fn(T) -> T>,
}

impl<T> Signal<T> {
    /// A signal of this name.
    pub const fn new(name: &'static str) -> Self {
        Self { name, value: PhantomData }
    }

    /// Its name.
    pub const fn name(self) -> &'static str {
        self.name
    }
}

impl<T> Clone for Signal<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Signal<T> {}
