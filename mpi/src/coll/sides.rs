//! The sending or receiving side of a call. A side is checked only on ranks where it counts.
//!
//! A side can be made only from a call's arguments, for whose memory the program vouches.

use weft_comm::Communicator;
use weft_comm::collective::Blocks;
use weft_datatype::{Buffer, Datatype};
use weft_pml::out_of_line;

use crate::datatype;
use crate::prelude::*;

pub type Address = Arg<*const c_void>;
pub type Type = Arg<MPI_Datatype>;

/// A side with one count.
#[derive(Clone, Copy)]
pub struct Side {
    address: Address,
    count: Arg<i64>,
    datatype: Type,
}

/// A side with a count and a displacement for each peer.
#[derive(Clone, Copy)]
pub struct VariedSide {
    address: Address,
    counts: Numbers,
    displacements: Numbers,
    types: Types,
}

#[derive(Clone, Copy)]
pub enum Types {
    /// Displacements are in extents of this type.
    One(Type),
    /// Displacements are in bytes.
    Each(Array<MPI_Datatype>),
}

/// The two buffers of a reduction.
#[derive(Clone, Copy)]
pub struct Ends {
    pub send: Address,
    pub receive: Address,
}

/// Converts one of the arguments of a side.
///
/// # Safety
/// As for [`FromArg::from_arg`].
#[inline(always)]
unsafe fn part<C, T: FromArg<C>>(Arg { value, name }: Arg<C>) -> Result<T> {
    // SAFETY: The caller's promise is the same.
    unsafe { T::from_arg(value, name) }
}

impl<P, N> FromArg<(Arg<P>, Arg<N>, Type)> for Side
where
    *const c_void: FromArg<P>,
    i64: FromArg<N>,
{
    #[inline(always)]
    unsafe fn from_arg(
        (address, count, datatype): (Arg<P>, Arg<N>, Type),
        _: &str,
    ) -> Result<Self> {
        // SAFETY: The caller's promise is the same.
        unsafe { Ok(Self { address: part(address)?, count: part(count)?, datatype }) }
    }
}

impl<P, N, D, T> FromArg<(Arg<P>, Arg<N>, Arg<D>, Arg<T>)> for VariedSide
where
    *const c_void: FromArg<P>,
    Numbers: FromArg<N> + FromArg<D>,
    Types: FromArg<T>,
{
    #[inline(always)]
    unsafe fn from_arg(side: (Arg<P>, Arg<N>, Arg<D>, Arg<T>), _: &str) -> Result<Self> {
        // SAFETY: The caller's promise is the same.
        unsafe {
            let (address, counts) = (part(side.0)?, part(side.1)?);
            Ok(Self { address, counts, displacements: part(side.2)?, types: part(side.3)? })
        }
    }
}

from_arg!([] MPI_Datatype => Types, |value, name| Ok(Types::One(Arg { value, name })));
from_arg!([] *const MPI_Datatype => Types, |value, name| {
    // SAFETY: The caller's promise is the same.
    unsafe { check(value, name) }.map(Types::Each)
});
from_arg!([] (Address, Arg<*mut c_void>) => Ends, |ends, _| {
    Ok(Ends { send: ends.0, receive: Arg { value: ends.1.cast_const(), name: ends.1.name } })
});

/// A side that holds a block for each peer.
pub trait PerPeer: Copy {
    fn address(self) -> Address;
    fn blocks(self, peers: usize) -> Result<Blocks>;
    /// What stands for the root's side on other ranks.
    fn elsewhere() -> Blocks;
}

/// Whether `address` says `MPI_IN_PLACE`, which an intercommunicator does not allow.
#[inline(always)]
pub fn is_in_place(address: Address, comm: &Communicator) -> bool {
    address.value == MPI_IN_PLACE && !comm.is_inter()
}

#[inline(always)]
fn refuse_in_place(address: Address) -> Result<()> {
    address.check(|address| {
        ensure!(address != MPI_IN_PLACE, MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
        Ok(())
    })
}

/// Checks the address of `count` elements of `datatype`, which each have `size` bytes.
#[inline(always)]
pub fn checked_address(
    address: Address,
    count: usize,
    datatype: Type,
    size: usize,
) -> Result<*mut u8> {
    // Neither null nor `MPI_IN_PLACE`, and too short to overflow.
    if address.addr() > MPI_IN_PLACE.addr() && (count | size) <= i32::MAX as usize {
        return Ok(address.cast_mut().cast());
    }
    out_of_line(move || {
        refuse_in_place(address)?;
        datatype::address(address, count, &**datatype::committed(datatype)?)
    })
}

/// Refuses the one overlap that is plain to see. The standard forbids every overlap.
#[inline(always)]
pub fn check_apart(send: Address, receive: Address) -> Result<()> {
    send.check(|send| {
        let is_apart = send != receive.value || send.is_null();
        ensure!(is_apart, MPI_ERR_BUFFER, "both buffers are the same; use MPI_IN_PLACE");
        Ok(())
    })
}

impl Side {
    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        refuse_in_place(self.address)?;
        // SAFETY: The program vouches for the memory.
        unsafe { datatype::buffer(self.address, self.count.check(count)?, self.datatype) }
    }

    /// The buffer, unless the side says `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn unless_in_place(self, comm: &Communicator) -> Result<Option<Buffer>> {
        if is_in_place(self.address, comm) { Ok(None) } else { self.buffer().map(Some) }
    }

    /// Sides of different datatypes may start together and still interleave.
    #[inline(always)]
    pub fn check_apart_from(self, other: Self) -> Result<()> {
        let is_alike = *self.datatype == *other.datatype && *self.count > 0 && *other.count > 0;
        if is_alike { check_apart(self.address, other.address) } else { Ok(()) }
    }
}

impl PerPeer for Side {
    #[inline(always)]
    fn address(self) -> Address {
        self.address
    }

    #[inline(always)]
    fn blocks(self, peers: usize) -> Result<Blocks> {
        let count = self.count.check(count)?;
        let datatype = datatype::committed(self.datatype)?;
        let base = checked_address(
            self.address,
            count.saturating_mul(peers),
            self.datatype,
            datatype.size(),
        )?;
        // SAFETY: The program vouches for `count` elements for each peer.
        Ok(unsafe { Blocks::even(base, count, peers, &datatype) })
    }

    #[inline(always)]
    fn elsewhere() -> Blocks {
        Blocks::even_elsewhere()
    }
}

impl VariedSide {
    /// The block of `peer`. Its displacement is in units of `unit` bytes.
    #[inline(always)]
    fn block(
        self,
        peer: usize,
        (name, datatype): (Type, &Datatype),
        unit: isize,
    ) -> Result<Buffer> {
        // SAFETY: The program vouches for the arrays and the memory that they describe.
        unsafe {
            let count = nth(self.counts, peer)?.check(count)?;
            let offset = (*nth(self.displacements, peer)? as isize).wrapping_mul(unit);
            let address = Arg { value: self.address.wrapping_byte_offset(offset), ..self.address };
            let base = checked_address(address, count, name, datatype.size())?;
            Ok(Buffer::typed(base, count, datatype))
        }
    }

    #[inline(always)]
    fn typed_block(self, peer: usize, types: Array<MPI_Datatype>) -> Result<Buffer> {
        // SAFETY: The program vouches for the arrays.
        let (count, datatype) = unsafe { (nth(self.counts, peer)?, entry(types, peer)) };
        // Programs pass a null type for peers with which they exchange nothing.
        if *count == 0 {
            return Ok(Buffer::EMPTY);
        }
        let datatype = datatype?;
        self.block(peer, (datatype, &**datatype::committed(datatype)?), 1)
    }
}

impl PerPeer for VariedSide {
    #[inline(always)]
    fn address(self) -> Address {
        self.address
    }

    #[inline(always)]
    fn blocks(self, peers: usize) -> Result<Blocks> {
        refuse_in_place(self.address)?;
        match self.types {
            Types::One(name) => {
                let datatype = datatype::committed(name)?;
                let unit = datatype.extent();
                Blocks::varied(
                    peers,
                    #[inline(always)]
                    |peer| self.block(peer, (name, &datatype), unit),
                )
            }
            Types::Each(types) => Blocks::varied(
                peers,
                #[inline(always)]
                |peer| self.typed_block(peer, types),
            ),
        }
    }

    #[inline(always)]
    fn elsewhere() -> Blocks {
        Blocks::varied_elsewhere()
    }
}

/// # Safety
/// The array must have an entry at `index`.
#[inline(always)]
unsafe fn entry<T: Copy>(array: Array<T>, index: usize) -> Result<Arg<T>> {
    // SAFETY: The caller vouches for the length, and the slice ends here.
    Ok(Arg { value: unsafe { array.slice(index + 1) }?[index], name: array.pointer().name })
}

/// # Safety
/// As for [`entry`].
#[inline(always)]
pub unsafe fn nth(numbers: Numbers, index: usize) -> Result<Arg<i64>> {
    // SAFETY: The caller's promise is the same.
    unsafe {
        match numbers {
            Numbers::Wide(array) => entry(array, index),
            Numbers::Narrow(array) => {
                entry(array, index).map(|Arg { value, name }| Arg { value: value.into(), name })
            }
        }
    }
}
