//! How a reduction combines the ranks' values, element by element.
//!
//! The built-in operators are vectorized, and exist for the numbers on which they make sense:
//!
//! ```compile_fail,E0277
//! # fn wrong(world: weft::Communicator) {
//! world.all_reduce(&mut [1.0f64], weft::operators::BitOr);
//! # }
//! ```

use crate::Plain;
use crate::lifecycle::or_end_job;
use weft_datatype::{Builtin, Datatype, Op, Predefined, Reduction};

/// Combines values of type `T`. All of its implementations are in this module.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// use weft::operators::{Max, Operator, Sum};
///
/// fn of_all(world: &weft::Communicator, own: f64, how: impl Operator<f64>) -> weft::Result<f64> {
///     let mut value = [own];
///     world.all_reduce(&mut value, how).map(|()| value[0])
/// }
/// assert!(of_all(&world, 0.5, Max)? <= of_all(&world, 0.5, Sum)?);
/// # Ok(()) });
/// ```
pub trait Operator<T: Plain>: sealed::Bind<T> {}

impl<T: Plain, O: sealed::Bind<T>> Operator<T> for O {}

mod sealed {
    pub trait Bind<T> {
        /// The kernel, whose datatype has the size of `T`.
        fn bind(self) -> weft_datatype::Reduction;
    }
}

macro_rules! builtin {
    ($($(#[$doc:meta])* $name:ident for $numbers:tt, of 6 and 3 makes $result:tt;)*) => {$(
        $(#[$doc])*
        ///
        /// ```
        /// weft::testing::Job::new(2).run(|weft| {
        ///     let mut value = [if weft.world().rank() == 0 { 6 } else { 3 }];
        #[doc = concat!("    weft.world().all_reduce(&mut value, weft::operators::", stringify!($name), ")?;")]
        #[doc = concat!("    assert_eq!(value, [", $result, "]);")]
        ///     Ok(())
        /// });
        /// ```
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        builtin!(@$numbers $name);
    )*};
    (@numbers $name:ident) => {
        builtin!(@integers $name);
        builtin!(@each $name: f32 Float, f64 Double);
    };
    (@integers $name:ident) => {
        builtin!(@each $name: i8 Int8, i16 Int16, i32 Int32, i64 Int64, isize Long);
        builtin!(@each $name: u8 Uint8, u16 Uint16, u32 Uint32, u64 Uint64, usize UnsignedLong);
    };
    (@each $name:ident: $($number:ident $datatype:ident),*) => {$(
        impl sealed::Bind<$number> for $name {
            #[inline]
            fn bind(self) -> Reduction {
                let bound = Op::Builtin(Builtin::$name).bind(&Datatype::of(Predefined::$datatype));
                bound.expect("the operator is defined on this type")
            }
        }
    )*};
}

builtin! {
    /// Adds. Integers wrap.
    Sum for numbers, of 6 and 3 makes 9;
    /// Multiplies. Integers wrap.
    Product for numbers, of 6 and 3 makes 18;
    /// Keeps the least.
    Min for numbers, of 6 and 3 makes 3;
    /// Keeps the greatest.
    Max for numbers, of 6 and 3 makes 6;
    /// Keeps the bits that all have.
    BitAnd for integers, of 6 and 3 makes 2;
    /// Keeps the bits that any has.
    BitOr for integers, of 6 and 3 makes 7;
    /// Keeps the bits that an odd number have.
    BitXor for integers, of 6 and 3 makes 5;
}

/// Combines by an associative function, whose left operand is from the lower ranks.
/// A panic in it ends the job.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// let mut bounds = [[world.rank(); 2]];
/// let widen = |a: [usize; 2], b: [usize; 2]| [a[0].min(b[0]), a[1].max(b[1])];
/// world.all_reduce(&mut bounds, weft::operators::Fold(widen))?;
/// assert_eq!(bounds, [[0, world.size() - 1]]);
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Fold<F>(pub F);

impl<T: Plain, F: Fn(T, T) -> T + Send + Sync + 'static> sealed::Bind<T> for Fold<F> {
    fn bind(self) -> Reduction {
        let combine = move |left: *const u8, right: *mut u8, count: usize| {
            for index in 0..count {
                // SAFETY: both point to `count` elements of the datatype below, which is as long as
                // `T`, and any bytes are a `T`.
                unsafe {
                    let (left, right) = (left.cast::<T>().add(index), right.cast::<T>().add(index));
                    right.write_unaligned((self.0)(left.read_unaligned(), right.read_unaligned()));
                }
            }
        };
        let op = Op::user(false, move |left, right, count| {
            or_end_job("a reduction operator", || combine(left, right, count));
        });
        let bound = Datatype::BYTE.contiguous(size_of::<T>()).and_then(|bytes| op.bind(&bytes));
        bound.expect("a function takes any datatype, and a Rust type's size is a valid one")
    }
}

pub(crate) fn bind<T: Plain>(operator: impl Operator<T>) -> Reduction {
    operator.bind()
}
