use super::*;
use crate::tests::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use socket2::{Domain, Type};
use weft_btl::LINE;
use weft_btl::conformance::pattern;

/// The registered part of the memory. The rest must never change.
const WINDOW: std::ops::Range<usize> = 1000..3000;

/// An inbox at the far end of a socket, and what it should have made of the stream so far.
struct Bench {
    memory: Vec<u8>,
    regions: Regions,
    inbox: Inbox,
    stream: Vec<u8>,
    expected_memory: Vec<u8>,
    expected: Vec<String>,
}

impl Bench {
    /// Lays out one frame for each `(kind, offset, len)`.
    fn new(frames: &[(u8, usize, usize)]) -> Self {
        let (mut memory, mut regions) = (vec![0; 4000], Regions::default());
        let window = Span::new(memory.as_mut_ptr().wrapping_add(WINDOW.start), WINDOW.len());
        let key = regions.insert(window, Access::ReadWrite);
        let (inbox, expected_memory) = (Inbox::default(), vec![0; 4000]);
        let mut this =
            Self { memory, regions, inbox, stream: vec![], expected_memory, expected: vec![] };
        for (serial, &(kind, offset, len)) in (0..).zip(frames) {
            this.add(serial, kind, Extent { key, offset, len });
        }
        this
    }

    fn add(&mut self, serial: u64, kind: u8, extent: Extent) {
        let (header, payload) = (Header([serial; 3]), pattern(serial, extent.len));
        let (frame, arrival) = match kind {
            0 => (
                Frame::Fragment { header, len: extent.len, gap: extent.offset % LINE },
                Some(Arrival::Fragment(header, &payload)),
            ),
            1 => (Frame::Put(extent), None),
            2 => (Frame::Data, Some(Arrival::Answer(serial, Ok(())))),
            3 => (Frame::Denied, Some(Arrival::Answer(serial, Err(Refusal::BadKey)))),
            _ => (Frame::Get(extent), Some(Arrival::Request(extent))),
        };
        self.stream.extend(frame.encode());
        if let Frame::Fragment { gap, .. } = frame {
            self.stream.extend(vec![0xff; gap]);
        }
        self.expected.extend(arrival.map(|arrival| format!("{arrival:?}")));
        if matches!(frame, Frame::Data | Frame::Denied) {
            self.inbox.awaited.push_back((extent, serial));
        }
        if matches!(frame, Frame::Put(_) | Frame::Data) {
            self.expected_memory[WINDOW][extent.offset..][..extent.len].copy_from_slice(&payload);
        }
        if !matches!(frame, Frame::Denied | Frame::Get(_)) {
            self.stream.extend(payload);
        }
    }

    /// Feeds the stream to the inbox, in pieces of `cut` bytes.
    fn run(&mut self, cut: usize) -> Result<Vec<String>, Fault> {
        let (near, far) = Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        let (mut buffers, mut heard) = (Buffers::default(), Vec::new());
        let mut deliver = |arrival: Arrival| {
            heard.push(format!("{arrival:?}"));
            None
        };
        for piece in self.stream.chunks(cut) {
            assert_eq!(near.send(piece)?, piece.len());
            while self.inbox.read(&far, &mut buffers, &self.regions, &mut deliver)?.len > 0 {}
        }
        Ok(heard)
    }
}

fn frames() -> impl Strategy<Value = Vec<(u8, usize, usize)>> {
    vec((0..5u8, 0..1000usize, prop_oneof![0..3usize, 0..1000usize]), 1..12)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn frames_are_found_however_the_stream_is_cut(
        frames in frames(),
        cut in prop_oneof![1..100usize, 100..9000usize],
    ) {
        let mut bench = Bench::new(&frames);
        prop_assert_eq!(bench.run(cut).unwrap(), bench.expected);
        prop_assert_eq!(bench.memory, bench.expected_memory);
        prop_assert!(bench.inbox.bytes.is_none(), "a link with nothing half-read keeps a buffer");
    }

    #[test]
    fn a_damaged_stream_never_writes_outside_a_registration(
        frames in frames(),
        damage in vec((0..2 * PREFIX, prop_oneof![0..6u8, any::<u8>()]), 1..4),
        cut in 30..3000usize,
    ) {
        let mut bench = Bench::new(&frames);
        for (place, byte) in damage {
            let place = place % bench.stream.len();
            bench.stream[place] = byte;
        }
        let result = bench.run(cut);
        prop_assert!(matches!(result, Ok(_) | Err(Fault::Malformed | Fault::BadKey)));
        bench.memory[WINDOW].fill(0);
        prop_assert!(bench.memory.iter().all(|&byte| byte == 0));
    }
}

#[test]
fn a_long_fragment_goes_to_its_place_if_it_is_given_one() {
    let (header, payload) = (Header([7; 3]), pattern(7, WORTH_PLACING + 1));
    let prefix = Frame::Fragment { header, len: payload.len(), gap: 5 }.encode();
    let stream = [&prefix[..], &[0xff; 5], &payload].concat().repeat(2);
    for cut in [1, PREFIX + 1, 3000, payload.len()] {
        let (near, far) = Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None).unwrap();
        let (mut inbox, mut buffers) = (Inbox::default(), Buffers::default());
        let mut memory = vec![0; payload.len() + 1];
        let mut place = Some(Span::new(memory.as_mut_ptr(), payload.len()));
        let mut whole = Vec::new();
        let mut deliver = |arrival: Arrival| {
            match arrival {
                Arrival::Beginning(..) => return place.take(),
                Arrival::Placed => whole.push(None),
                Arrival::Fragment(_, bytes) => whole.push(Some(bytes.to_vec())),
                other => panic!("{other:?} was never sent"),
            }
            None
        };
        for piece in stream.chunks(cut) {
            assert_eq!(near.send(piece).unwrap(), piece.len());
            while inbox.read(&far, &mut buffers, &Regions::default(), &mut deliver).unwrap().len > 0
            {
            }
        }
        assert!(whole == [None, Some(payload.clone())], "in pieces of {cut}");
        assert!(memory == [&payload[..], &[0]].concat(), "in pieces of {cut}");
    }
}

#[test]
fn a_place_that_is_found_between_two_reads_is_used() {
    let (header, payload) = (Header([7; 3]), pattern(7, WORTH_PLACING));
    let prefix = Frame::Fragment { header, len: payload.len(), gap: 0 }.encode();
    let (near, far) = Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None).unwrap();
    let (mut inbox, mut buffers) = (Inbox::default(), Buffers::default());
    let mut memory = vec![0; payload.len()];
    let place = Span::new(memory.as_mut_ptr(), memory.len());
    let pieces =
        [([&prefix, &payload[..100]].concat(), None), (payload[100..].to_vec(), Some(place))];
    let mut placed = 0;
    for (piece, place) in pieces {
        assert_eq!(near.send(&piece).unwrap(), piece.len());
        let deliver = |arrival: Arrival| {
            placed += usize::from(arrival == Arrival::Placed);
            place.filter(|_| matches!(arrival, Arrival::Beginning(..)))
        };
        inbox.read(&far, &mut buffers, &Regions::default(), deliver).unwrap();
    }
    assert!(placed == 1 && memory == payload);
}
