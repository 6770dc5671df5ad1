//! Descriptions of receive queues, in Open MPI's notation: `P,4096,64:S,65536,256`.

use std::fmt;
use std::ops::RangeInclusive;
use weft_mca::Value;

const MOST_QUEUES: usize = 8;
const SIZES: RangeInclusive<u32> = 1..=8 << 20;
/// Counts travel in sixteen bits, with room to spare for sequence numbers.
const MOST_BUFFERS: u32 = 16_384;
/// The least that the layer above needs a fragment to hold.
const LEAST_LARGEST: usize = 128;

const PER_PEER_FIELDS: &[&str] = &["size", "buffers", "low mark", "credit window", "reserve"];
const SHARED_FIELDS: &[&str] =
    &["size", "buffers", "low mark", "sends in flight", "initial buffers", "growth mark"];

/// One queue pair to each peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    /// The longest payload that a buffer holds.
    pub size: usize,
    /// The most buffers that are posted.
    pub buffers: u32,
    pub supply: Supply,
}

/// Where a queue's receive buffers come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Supply {
    /// Each peer has its own, and spends a credit on each.
    PerPeer {
        /// The credits owed at which they are returned without waiting for other traffic.
        window: u32,
        /// Further buffers, for the frames that do so.
        reserve: u32,
    },
    /// All peers draw on one queue, and their adapters try again when it is empty.
    Shared {
        /// The buffers that may be used up before they are posted again.
        batch: u32,
        sends: u32,
        initial: u32,
        /// The queue grows when fewer buffers than this remain.
        growth_mark: u32,
    },
}

/// At least two queues, in order of size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queues {
    list: Vec<Queue>,
    text: String,
}

impl Queues {
    pub fn largest(&self) -> usize {
        self.list[self.list.len() - 1].size
    }

    pub fn has_shared(&self) -> bool {
        self.list.iter().any(|queue| matches!(queue.supply, Supply::Shared { .. }))
    }

    /// Equal at two ranks whose queues can be connected to each other.
    pub fn signature(&self) -> [u8; 3] {
        let hash = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &self.list);
        let [a, b, c, ..] = hash.to_le_bytes();
        [a, b, c]
    }
}

impl std::ops::Deref for Queues {
    type Target = [Queue];

    #[inline]
    fn deref(&self) -> &[Queue] {
        &self.list
    }
}

impl fmt::Display for Queues {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Value for Queues {
    fn parse(text: &str) -> Result<Self, String> {
        let text: String = text.split_whitespace().collect::<Vec<_>>().join(" ").to_uppercase();
        let text = text.replace(", ", ",").replace(" ,", ",");
        let mut list: Vec<Queue> = Vec::new();
        for (entry, number) in text.split_terminator(':').zip(1..) {
            let queue = parse_queue(entry).map_err(|why| format!("in queue {number}, {why}"))?;
            if number > MOST_QUEUES {
                return Err(format!("expected at most {MOST_QUEUES} queues"));
            }
            if list.last().is_some_and(|last| last.size > queue.size) {
                return Err(format!(
                    "in queue {number}, field 1 (size) is less than the one before"
                ));
            }
            list.push(queue);
        }
        match list[..] {
            [] => return Err("expected queues such as P,4096,64:S,65536,256".to_owned()),
            [.., last] if last.size < LEAST_LARGEST => {
                return Err(format!("the last queue's size must be at least {LEAST_LARGEST}"));
            }
            // Priority needs a queue that bulk traffic does not fill.
            [only] => list.push(only),
            _ => {}
        }
        Ok(Self { list, text })
    }

    fn show(&self) -> String {
        self.text.clone()
    }
}

fn parse_queue(entry: &str) -> Result<Queue, String> {
    let mut texts = entry.split(',').map(str::trim);
    let (names, supply): (_, fn(&Fields, u32, u32) -> _) = match texts.next() {
        Some("P") => (PER_PEER_FIELDS, per_peer),
        Some("S") => (SHARED_FIELDS, shared),
        Some("X") => return Err("XRC is not supported; write S for X".to_owned()),
        _ => return Err("expected P or S before the first comma".to_owned()),
    };
    let fields = Fields { names, texts: texts.collect() };
    if fields.texts.len() > names.len() {
        return Err(format!("expected at most {} numbers", names.len()));
    }
    let size = fields.get(1, SIZES, None)? as usize;
    let buffers = fields.get(2, 2..=MOST_BUFFERS, Some(256))?;
    let low = fields.get(3, 0..=buffers - 1, Some(buffers - (buffers / 4).max(1)))?;
    Ok(Queue { size, buffers, supply: supply(&fields, buffers, low)? })
}

fn per_peer(fields: &Fields, buffers: u32, low: u32) -> Result<Supply, String> {
    let window = fields.get(4, 1..=buffers, Some((2 * (buffers - low)).min(buffers)))?;
    // Each credit frame that the peer has yet to read withholds a window of its credits, which
    // bounds their number. One more is for the frame that opens the queue.
    let needed = buffers / window + 1;
    let reserve = fields.get(5, 0..=MOST_BUFFERS, Some(needed))?.max(needed);
    Ok(Supply::PerPeer { window, reserve })
}

fn shared(fields: &Fields, buffers: u32, low: u32) -> Result<Supply, String> {
    let sends = fields.get(4, 1..=MOST_BUFFERS, Some((low / 4).max(1)))?;
    let initial = fields.get(5, 1..=buffers, Some((buffers / 4).max(1)))?;
    let growth_mark = fields.get(6, 1..=buffers, Some(((initial - initial / 4) / 4).max(1)))?;
    Ok(Supply::Shared { batch: buffers - low, sends, initial, growth_mark })
}

struct Fields<'a> {
    names: &'static [&'static str],
    texts: Vec<&'a str>,
}

impl Fields<'_> {
    /// The field that is `number`th, counting from one.
    fn get(
        &self,
        number: usize,
        allowed: RangeInclusive<u32>,
        default: Option<u32>,
    ) -> Result<u32, String> {
        let text = self.texts.get(number - 1).copied().unwrap_or_default();
        let value = if text.is_empty() { default } else { text.parse().ok() };
        value.filter(|value| allowed.contains(value)).ok_or_else(|| {
            let (name, least, most) = (self.names[number - 1], allowed.start(), allowed.end());
            format!("field {number} ({name}) must be from {least} to {most}, not {text:.20?}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn omitted_fields_take_open_mpis_defaults() {
        let queues = Queues::parse("P,128,256,192,128:S,2048,1024,1008,64: s, 65536,,").unwrap();
        let supplies: Vec<_> = queues.iter().map(|queue| queue.supply).collect();
        let expected = [
            Supply::PerPeer { window: 128, reserve: 3 },
            Supply::Shared { batch: 16, sends: 64, initial: 256, growth_mark: 48 },
            Supply::Shared { batch: 64, sends: 48, initial: 64, growth_mark: 12 },
        ];
        assert_eq!(supplies, expected);
        assert_eq!(queues.largest(), 65536);
    }

    #[test]
    fn a_single_entry_is_used_twice() {
        let queues = Queues::parse("P,65536,64").unwrap();
        assert_eq!((queues.len(), queues[0]), (2, queues[1]));
        assert_eq!(queues.signature(), Queues::parse("p,65536,64:P,65536,64").unwrap().signature());
        assert_ne!(queues.signature(), Queues::parse("P,65536,32").unwrap().signature());
    }

    #[test]
    fn a_mistake_names_the_queue_and_the_field() {
        for (text, named) in [
            ("P,128,8:P,64k,8", "queue 2, field 1 (size)"),
            ("P,128,8,8", "queue 1, field 3 (low mark)"),
            ("P,128,8,4,0", "queue 1, field 4 (credit window)"),
            ("S,128,8,4,4,9", "queue 1, field 5 (initial buffers)"),
            ("P,4096,8:P,128,8", "queue 2, field 1 (size) is less"),
            ("P,128,8,4,2,2,2", "at most 5 numbers"),
            ("X,128,8", "XRC"),
            ("128,8", "P or S"),
            ("P,64,8", "at least 128"),
        ] {
            let error = Queues::parse(text).unwrap_err();
            assert!(error.contains(named), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_accepted_can_make_progress(
            text in "([PSx ](,[0-9]{3,4})(,[0-9]{0,2}){0,5}:?){1,2}"
        ) {
            let Ok(queues) = Queues::parse(&text) else { return Ok(()) };
            prop_assert_eq!(&Queues::parse(&queues.show()).unwrap(), &queues);
            for queue in queues.iter() {
                let (Supply::PerPeer { window: step, .. } | Supply::Shared { initial: step, .. }) =
                    queue.supply;
                prop_assert!((1..=queue.buffers).contains(&step));
            }
        }
    }
}
