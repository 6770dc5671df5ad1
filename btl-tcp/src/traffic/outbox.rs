//! What waits to be written to a link: copied bytes, with extents of registered memory among them.

use super::Fault;
use super::buffers::Buffers;
use super::frame::Extent;
use crate::socket::{unless_blocked, write_spans};
use socket2::Socket;
use std::collections::VecDeque;
use weft_btl::{Access, ByteQueue, Regions, Span};

/// The most extents that one system call takes.
const GATHER: usize = 8;

/// An extent that is written from where it lies.
struct Attachment {
    /// How many copied bytes lie between the previous attachment and this one.
    gap: usize,
    extent: Extent,
    /// The `put` that is complete once it is written.
    token: Option<u64>,
}

#[derive(Default)]
pub struct Outbox {
    bytes: Option<ByteQueue>,
    attachments: VecDeque<Attachment>,
    /// The sum of the attachments' gaps.
    gaps: usize,
}

impl Outbox {
    #[inline]
    pub fn copied_len(&self) -> usize {
        self.bytes.as_ref().map_or(0, ByteQueue::len)
    }

    pub fn attachment_count(&self) -> usize {
        self.attachments.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.copied_len() == 0 && self.attachments.is_empty()
    }

    /// The copied bytes, to add to.
    #[inline]
    pub fn bytes(&mut self, buffers: &mut Buffers) -> &mut ByteQueue {
        buffers.lend(&mut self.bytes)
    }

    /// Adds `extent` after all that waits.
    pub fn attach(&mut self, extent: Extent, token: Option<u64>) {
        let gap = self.copied_len() - self.gaps;
        self.gaps += gap;
        self.attachments.push_back(Attachment { gap, extent, token });
    }

    /// Writes all that waits and then `tail`, as far as they fit, and copies what is left of `tail`.
    /// Tells `completed` of each `put` that ends, and returns how many bytes were written.
    pub fn write(
        &mut self,
        socket: &Socket,
        buffers: &mut Buffers,
        regions: &Regions,
        mut tail: &[u8],
        mut completed: impl FnMut(u64),
    ) -> Result<usize, Fault> {
        let mut total = 0;
        while !self.is_empty() {
            let mut parts = [Span { address: 0, len: 0 }; 2 * GATHER + 2];
            let parts = self.gather(regions, tail, &mut parts)?;
            let written = unless_blocked(write_spans(socket, parts))?.unwrap_or(0);
            tail = &tail[self.advance(written, &mut completed)..];
            total += written;
            if written < parts.iter().map(|part| part.len).sum() {
                break;
            }
        }
        if !tail.is_empty() {
            self.bytes(buffers).push(tail);
        }
        buffers.reclaim(&mut self.bytes);
        Ok(total)
    }

    /// Lists the next bytes to write, in order.
    fn gather<'a>(
        &self,
        regions: &Regions,
        tail: &[u8],
        parts: &'a mut [Span],
    ) -> Result<&'a [Span], Fault> {
        let mut count = 0;
        let mut add = |part: Span| {
            parts[count] = part;
            count += usize::from(part.len > 0);
        };
        let mut copied = self.bytes.as_ref().map_or(&[][..], ByteQueue::contents);
        for attachment in self.attachments.iter().take(GATHER) {
            add(Span::new(copied.as_ptr(), attachment.gap));
            add(attachment.extent.span(regions, Access::Read)?);
            copied = &copied[attachment.gap..];
        }
        if self.attachments.len() <= GATHER {
            add(Span::new(copied.as_ptr(), copied.len()));
            add(Span::new(tail.as_ptr(), tail.len()));
        }
        Ok(&parts[..count])
    }

    /// Drops `written` bytes from the front, and returns how many of them lay past the end.
    fn advance(&mut self, mut written: usize, completed: &mut impl FnMut(u64)) -> usize {
        while let Some(Attachment { gap, extent, token }) = self.attachments.front_mut() {
            let copied = consume(&mut self.bytes, written.min(*gap));
            (*gap, self.gaps, written) = (*gap - copied, self.gaps - copied, written - copied);
            written -= extent.advance(written);
            if *gap + extent.len > 0 {
                return 0;
            }
            if let Some(token) = *token {
                completed(token);
            }
            self.attachments.pop_front();
        }
        written - consume(&mut self.bytes, written)
    }
}

/// Drops up to `len` bytes, and says how many.
fn consume(bytes: &mut Option<ByteQueue>, len: usize) -> usize {
    bytes.as_mut().map_or(0, |bytes| {
        let len = len.min(bytes.len());
        bytes.consume(len);
        len
    })
}
