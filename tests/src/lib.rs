//! The manual's samples, as doctests.

mod manual;
