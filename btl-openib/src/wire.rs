//! What travels on a queue pair. A frame is a head and a body, and the body of most frames is one
//! or more fragments, each a length, a header and a payload. Both ends have one byte order.

use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use weft_btl::Header;

pub const HEAD: usize = size_of::<Head>();
/// What comes before each fragment's payload.
pub const PREFIX: usize = size_of::<u32>() + size_of::<Header>();
/// What follows a frame that is written into a ring.
pub const FOOTER: usize = size_of::<u32>();

/// The length of a buffer that can carry a payload of `size` bytes by either path.
pub const fn buffer_len(size: usize) -> usize {
    HEAD + PREFIX + size + FOOTER
}

/// A peer has sent what no rank of a sound job would.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the peer sent {0}")]
pub struct Violation(pub &'static str);

#[repr(u16)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Fragments,
    /// Opens a lane or returns credits. It alone costs no credit.
    Credits,
    /// Returns ring slots.
    Slots,
    /// Gives the receiver a ring to write to. The body is a `RingOffer`.
    Ring,
    /// The sender is about to sleep, and would not notice a write to its ring.
    Asleep,
    /// Answers `Asleep`: the fragments numbered `sequence` will come by a send, and so wake it.
    Paused,
    /// Asks the receiver to write a part of a read. The body is a `Half`.
    Half,
    /// Follows that write, or says that there will be none. The body is a `HalfDone`.
    HalfDone,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Head {
    pub kind: u16,
    /// Counts the frames of fragments on the first lane, which arrive by two paths.
    pub sequence: u16,
    /// Buffers of this lane that have been posted again.
    pub credits: u16,
    /// Slots of the ring that have been emptied.
    pub slots: u16,
}

impl Head {
    #[inline]
    pub fn has_fragments(&self) -> bool {
        self.kind == Kind::Fragments as u16
    }

    /// The head and the body of a frame.
    #[inline]
    pub fn split(frame: &[u8]) -> Result<(Self, &[u8]), Violation> {
        let (head, body) = frame.split_first_chunk::<HEAD>().ok_or(Violation("a short frame"))?;
        Ok((bytemuck::cast(*head), body))
    }

    #[inline]
    pub fn kind(&self) -> Result<Kind, Violation> {
        use Kind::*;
        const KINDS: [Kind; 8] = [Fragments, Credits, Slots, Ring, Asleep, Paused, Half, HalfDone];
        KINDS.get(usize::from(self.kind)).copied().ok_or(Violation("a frame of an unknown kind"))
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RingOffer {
    pub address: u64,
    pub key: u32,
    pub slots: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Half {
    /// The asker's name for the read.
    pub read: u64,
    /// The receiver's registration, and the range of it to write.
    pub source: [u64; 3],
    pub offset: u64,
    pub len: u32,
    /// Where that is to go.
    pub key: u32,
    pub address: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct HalfDone {
    pub read: u64,
    /// Not zero if the key or the range was refused.
    pub refused: u64,
}

/// The longest body of a frame with no fragments.
pub const LONGEST_CONTROL: usize = size_of::<Half>();

/// The body of such a frame.
pub fn control_body<T: Pod>(body: &[u8]) -> Result<T, Violation> {
    bytemuck::try_pod_read_unaligned(body).or(Err(Violation("a control frame of the wrong length")))
}

/// Writes the prefix of a fragment at the start of `room`.
#[inline]
pub fn write_prefix(room: &mut [u8], header: &Header, len: usize) {
    let (length, rest) = room[..PREFIX].split_at_mut(size_of::<u32>());
    length.copy_from_slice(&(len as u32).to_ne_bytes());
    rest.copy_from_slice(bytemuck::bytes_of(header));
}

/// Takes the first fragment off the front of `body`.
#[inline]
pub fn next_fragment<'a>(body: &mut &'a [u8]) -> Result<(Header, &'a [u8]), Violation> {
    const CUT: Violation = Violation("a fragment that is longer than its frame");
    let (prefix, rest) = body.split_first_chunk::<PREFIX>().ok_or(CUT)?;
    let (len, header) = prefix.split_at(size_of::<u32>());
    let payload;
    (payload, *body) = rest.split_at_checked(pod_read_unaligned::<u32>(len) as usize).ok_or(CUT)?;
    Ok((pod_read_unaligned(header), payload))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn fragments(frame: &[u8]) -> Result<Vec<(Header, Vec<u8>)>, Violation> {
        let (head, mut body) = Head::split(frame)?;
        head.kind()?;
        let mut found = Vec::new();
        while !body.is_empty() {
            found.push(next_fragment(&mut body).map(|(header, bytes)| (header, bytes.to_vec()))?);
        }
        Ok(found)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_frame_reads_back_whole_or_not_at_all(
            sent in vec((any::<[u64; 3]>().prop_map(Header), vec(any::<u8>(), 0..9)), 1..4),
            cut in 1..PREFIX,
        ) {
            let mut frame = vec![0; HEAD];
            for (header, payload) in &sent {
                let mut prefix = [0; PREFIX];
                write_prefix(&mut prefix, header, payload.len());
                frame.extend(prefix.iter().chain(payload));
            }
            prop_assert_eq!(fragments(&frame), Ok(sent));
            prop_assert!(fragments(&frame[..frame.len() - cut]).is_err());
        }

        #[test]
        fn noise_yields_no_bytes_that_it_does_not_hold(
            frame in vec(prop_oneof![8 => Just(0), 1 => 0..40u8, 1 => any::<u8>()], 0..100)
        ) {
            let lengths = fragments(&frame).map(|all| all.iter().map(|f| PREFIX + f.1.len()).sum());
            prop_assert!(lengths.is_err() || lengths == Ok(frame.len() - HEAD));
        }
    }
}
