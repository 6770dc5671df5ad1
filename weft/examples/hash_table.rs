//! A hash table that is spread over all ranks. An insertion claims a slot by compare-and-swap and
//! puts its value, a look-up gets slots, and an update is an active message that runs at the owner.
//!
//!     weft run -n 4 target/debug/examples/hash_table

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::offset_of;
use weft::{AnyError, Endpoint, Message, Region, RegionKey, Weft};

const SLOTS_PER_RANK: usize = 1024;
const KEYS_PER_RANK: u64 = 200;
/// The key of a slot that is not in use.
const VACANT: u64 = 0;
/// The handler that multiplies a key's value.
const SCALE: u32 = 1;

#[derive(Clone, Copy, Default, weft::Plain)]
#[repr(C)]
struct Slot {
    key: u64,
    value: f64,
}

struct Table {
    endpoint: Endpoint,
    shards: Vec<RegionKey>,
}

fn hash(key: u64) -> usize {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as usize
}

/// The offsets at which a key may be in its shard, in the order to try them.
fn probes(key: u64) -> impl Iterator<Item = usize> {
    (0..SLOTS_PER_RANK)
        .map(move |step| (hash(key) % SLOTS_PER_RANK + step) % SLOTS_PER_RANK * size_of::<Slot>())
}

fn scale_here(shard: &Region, Slot { key, value: factor }: Slot) -> weft::Result<()> {
    for offset in probes(key) {
        let slot: Slot = shard.read_one(offset)?;
        if slot.key == key {
            return shard.write(offset + offset_of!(Slot, value), &[slot.value * factor]);
        }
    }
    Ok(())
}

impl Table {
    /// Collective. The handler keeps this rank's shard alive.
    fn new(weft: &Weft) -> weft::Result<Self> {
        let endpoint = weft.endpoint();
        let shard = endpoint.region(SLOTS_PER_RANK * size_of::<Slot>())?;
        let shards = weft.world().all_gather(&[shard.key()])?;
        endpoint.register(SCALE, move |message: Message| {
            weft::from_bytes(message.data).and_then(|order| scale_here(&shard, order)).unwrap();
        })?;
        Ok(Self { endpoint, shards })
    }

    fn shard(&self, key: u64) -> &RegionKey {
        &self.shards[hash(key) / SLOTS_PER_RANK % self.shards.len()]
    }

    /// Others see the value after this rank's next flush.
    fn insert(&self, key: u64, value: f64) -> Result<(), AnyError> {
        let shard = self.shard(key);
        for offset in probes(key) {
            if [VACANT, key].contains(&self.endpoint.compare_and_swap(shard, offset, VACANT, key)?)
            {
                return Ok(self.endpoint.put(shard, offset + offset_of!(Slot, value), &[value])?);
            }
        }
        Err(format!("the shard on rank {} is full", shard.rank()).into())
    }

    fn get(&self, key: u64) -> weft::Result<Option<f64>> {
        for offset in probes(key) {
            let mut slot = [Slot::default()];
            self.endpoint.get(self.shard(key), offset, &mut slot)?;
            if [VACANT, key].contains(&slot[0].key) {
                return Ok((slot[0].key == key).then_some(slot[0].value));
            }
        }
        Ok(None)
    }

    /// Handlers run one at a time, so no update is lost.
    fn scale(&self, key: u64, factor: f64) -> weft::Result<()> {
        let order = [Slot { key, value: factor }];
        self.endpoint.send_confirmed(self.shard(key).rank(), SCALE, &[], weft::as_bytes(&order))
    }
}

fn main() {
    weft::run(|weft| {
        let (world, table) = (weft.world(), Table::new(weft)?);
        let first_key = 1 + world.rank() as u64 * KEYS_PER_RANK;
        for key in first_key..first_key + KEYS_PER_RANK {
            table.insert(key, key as f64)?;
        }
        table.endpoint.flush_all()?;
        world.barrier()?;

        table.scale(42, 2.0)?;
        world.barrier()?;

        if world.rank() == 0 {
            let keys = 1..=world.size() as u64 * KEYS_PER_RANK + 10;
            let values = keys.map(|key| table.get(key)).collect::<weft::Result<Vec<_>>>()?;
            let found = values.iter().flatten().count();
            println!("found {found} of {} keys; key 42 holds {:?}", values.len(), table.get(42)?);
        }
        Ok(())
    });
}
