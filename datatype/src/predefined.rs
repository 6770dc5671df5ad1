//! The datatypes that MPI names, and what their values are.

use std::ffi::c_long;

/// How the bits of one number are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    /// Two's complement, of this many bytes.
    Signed(usize),
    Unsigned(usize),
    /// IEEE 754 binary, of this many bytes.
    Float(usize),
    /// C's `long double`: x87 extended precision on x86-64, IEEE 754 binary128 elsewhere.
    LongDouble,
}

impl Number {
    pub const fn size(self) -> usize {
        match self {
            Self::Signed(size) | Self::Unsigned(size) | Self::Float(size) => size,
            Self::LongDouble => 16,
        }
    }
}

/// What a value means, which decides the operations that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Integer(Number),
    Real(Number),
    Complex(Number),
    Logical(Number),
    Byte,
    /// Can be moved, but not computed with.
    Opaque(Number),
    /// A value and its index, laid out as a C struct.
    Pair(Predefined, Predefined),
}

macro_rules! predefined {
    ($($variant:ident $name:literal $class:expr,)*) => {
        /// A datatype that MPI names. Fortran's default kinds have gfortran's sizes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Predefined {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Predefined {
            /// Every one, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in C, such as `MPI_INT`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) const fn class(self) -> Class {
                use {Class::*, Number::*};
                match self {
                    $(Self::$variant => $class,)*
                }
            }
        }
    };
}

const LONG: usize = size_of::<c_long>();
const CHAR: Number =
    if std::ffi::c_char::MIN == 0 { Number::Unsigned(1) } else { Number::Signed(1) };

predefined! {
    Byte "MPI_BYTE" Byte,
    Packed "MPI_PACKED" Opaque(Unsigned(1)),
    // The standard defines no arithmetic on it, but programs rely on some.
    Char "MPI_CHAR" Integer(CHAR),
    Wchar "MPI_WCHAR" Opaque(Unsigned(4)),
    SignedChar "MPI_SIGNED_CHAR" Integer(Signed(1)),
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(Unsigned(1)),
    Short "MPI_SHORT" Integer(Signed(2)),
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(Unsigned(2)),
    Int "MPI_INT" Integer(Signed(4)),
    Unsigned "MPI_UNSIGNED" Integer(Unsigned(4)),
    Long "MPI_LONG" Integer(Signed(LONG)),
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(Unsigned(LONG)),
    LongLong "MPI_LONG_LONG_INT" Integer(Signed(8)),
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(Unsigned(8)),
    Int8 "MPI_INT8_T" Integer(Signed(1)),
    Uint8 "MPI_UINT8_T" Integer(Unsigned(1)),
    Int16 "MPI_INT16_T" Integer(Signed(2)),
    Uint16 "MPI_UINT16_T" Integer(Unsigned(2)),
    Int32 "MPI_INT32_T" Integer(Signed(4)),
    Uint32 "MPI_UINT32_T" Integer(Unsigned(4)),
    Int64 "MPI_INT64_T" Integer(Signed(8)),
    Uint64 "MPI_UINT64_T" Integer(Unsigned(8)),
    Aint "MPI_AINT" Integer(Signed(size_of::<isize>())),
    Count "MPI_COUNT" Integer(Signed(8)),
    Offset "MPI_OFFSET" Integer(Signed(8)),
    Float "MPI_FLOAT" Real(Float(4)),
    Double "MPI_DOUBLE" Real(Float(8)),
    LongDouble "MPI_LONG_DOUBLE" Real(LongDouble),
    CBool "MPI_C_BOOL" Logical(Unsigned(1)),
    CFloatComplex "MPI_C_COMPLEX" Complex(Float(4)),
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(Float(8)),
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(LongDouble),
    CxxBool "MPI_CXX_BOOL" Logical(Unsigned(1)),
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(Float(4)),
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(Float(8)),
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(LongDouble),
    FloatInt "MPI_FLOAT_INT" Pair(Self::Float, Self::Int),
    DoubleInt "MPI_DOUBLE_INT" Pair(Self::Double, Self::Int),
    LongInt "MPI_LONG_INT" Pair(Self::Long, Self::Int),
    TwoInt "MPI_2INT" Pair(Self::Int, Self::Int),
    ShortInt "MPI_SHORT_INT" Pair(Self::Short, Self::Int),
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Self::LongDouble, Self::Int),
    Character "MPI_CHARACTER" Opaque(Unsigned(1)),
    Logical "MPI_LOGICAL" Logical(Unsigned(4)),
    Integer "MPI_INTEGER" Integer(Signed(4)),
    Real "MPI_REAL" Real(Float(4)),
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(Float(8)),
    Complex "MPI_COMPLEX" Complex(Float(4)),
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(Float(8)),
    TwoReal "MPI_2REAL" Pair(Self::Real, Self::Real),
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Self::DoublePrecision, Self::DoublePrecision),
    TwoInteger "MPI_2INTEGER" Pair(Self::Integer, Self::Integer),
    Logical1 "MPI_LOGICAL1" Logical(Unsigned(1)),
    Logical2 "MPI_LOGICAL2" Logical(Unsigned(2)),
    Logical4 "MPI_LOGICAL4" Logical(Unsigned(4)),
    Logical8 "MPI_LOGICAL8" Logical(Unsigned(8)),
    Logical16 "MPI_LOGICAL16" Logical(Unsigned(16)),
    Integer1 "MPI_INTEGER1" Integer(Signed(1)),
    Integer2 "MPI_INTEGER2" Integer(Signed(2)),
    Integer4 "MPI_INTEGER4" Integer(Signed(4)),
    Integer8 "MPI_INTEGER8" Integer(Signed(8)),
    Integer16 "MPI_INTEGER16" Integer(Signed(16)),
    Real2 "MPI_REAL2" Real(Float(2)),
    Real4 "MPI_REAL4" Real(Float(4)),
    Real8 "MPI_REAL8" Real(Float(8)),
    Real16 "MPI_REAL16" Real(Float(16)),
    Complex4 "MPI_COMPLEX4" Complex(Float(2)),
    Complex8 "MPI_COMPLEX8" Complex(Float(4)),
    Complex16 "MPI_COMPLEX16" Complex(Float(8)),
    Complex32 "MPI_COMPLEX32" Complex(Float(16)),
}

impl Predefined {
    /// The value's and the index's types, if this is a pair.
    pub const fn pair(self) -> Option<(Self, Self)> {
        match self.class() {
            Class::Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }

    /// The number that a value is made of, or that a pair begins with.
    pub(crate) const fn number(self) -> Number {
        match self.class() {
            Class::Integer(number)
            | Class::Real(number)
            | Class::Complex(number)
            | Class::Logical(number)
            | Class::Opaque(number) => number,
            Class::Byte => Number::Unsigned(1),
            Class::Pair(value, _) => value.number(),
        }
    }

    /// The bytes of data in one value.
    pub const fn size(self) -> usize {
        match self.class() {
            Class::Pair(value, index) => value.size() + index.size(),
            Class::Complex(part) => 2 * part.size(),
            _ => self.number().size(),
        }
    }

    /// The bytes of one value in the `external32` representation.
    pub(crate) const fn external_size(self) -> usize {
        match (self, self.pair()) {
            (_, Some((value, index))) => value.external_size() + index.external_size(),
            (Self::Long | Self::UnsignedLong, _) => 4,
            (Self::Wchar, _) => 2,
            _ => self.size(),
        }
    }

    pub(crate) const fn alignment(self) -> usize {
        match self.pair() {
            Some((value, index)) if index.size() > value.size() => index.size(),
            _ => self.number().size(),
        }
    }

    /// Where the last byte of data ends: past a pair's inner padding, before its trailing padding.
    pub(crate) const fn end(self) -> usize {
        match self.pair() {
            Some((value, index)) => value.size().next_multiple_of(index.size()) + index.size(),
            None => self.size(),
        }
    }
}
