//! Point-to-point calls. Here are the checks of ranks and tags that they share.
//!
//! `MPI_PROC_NULL` shows as a missing destination or pattern.

pub mod buffered;
mod data;
pub mod exchange;
pub mod partitioned;
pub mod persistent;
pub mod probe;
pub mod transfer;

use weft_btl::hint::likely;
use weft_comm::Destination;
use weft_pml::Pattern;

use crate::objects::Comm;
use crate::prelude::*;
use data::Data;

const _: () = assert!(MPI_ANY_SOURCE == weft_pml::ANY_SOURCE && MPI_ANY_TAG == weft_pml::ANY_TAG);

/// The tag of a send.
#[derive(Clone, Copy)]
pub struct Tag(c_int);

/// The tag of a receive or a probe.
#[derive(Clone, Copy)]
pub struct TagOrAny(c_int);

from_arg!([] c_int => Tag, |tag, _| if tag >= 0 { Ok(Tag(tag)) } else { Err(bad_tag(tag)) });
from_arg!([] c_int => TagOrAny, |tag, _| {
    if likely(tag >= 0) || tag == MPI_ANY_TAG { Ok(TagOrAny(tag)) } else { Err(bad_tag(tag)) }
});

#[cold]
fn bad_tag(tag: c_int) -> Error {
    error!(MPI_ERR_TAG, "{tag} is not a tag; tags run from 0 to {}", c_int::MAX)
}

impl Comm {
    #[inline(always)]
    fn to(&self, dest: Arg<c_int>, tag: Tag) -> Result<Option<Destination>> {
        match self.destination(dest.value, tag.0) {
            None => self.expect_no_process(dest.value, dest.name).map(|()| None),
            found => Ok(found),
        }
    }

    #[inline(always)]
    fn from(&self, source: Arg<c_int>, tag: TagOrAny) -> Result<Option<Pattern>> {
        match self.pattern(source.value, tag.0) {
            None => self.expect_no_process(source.value, source.name).map(|()| None),
            found => Ok(found),
        }
    }

    #[cold]
    fn expect_no_process(&self, rank: c_int, name: &'static str) -> Result<()> {
        if rank != MPI_PROC_NULL {
            Arg { value: rank, name }.check(|rank| self.peers().check_rank(rank))?;
        }
        Ok(())
    }
}
