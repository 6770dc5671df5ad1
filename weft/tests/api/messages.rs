use crate::*;
use serde::{Deserialize, Serialize};
use weft::{Any, Error, Plain, Receiving};

#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
struct Cell {
    position: [f32; 3],
    id: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    Draw { name: String, points: Vec<(i8, f64)> },
    Stop,
}

#[test]
fn every_length_arrives_in_a_slice_and_in_a_vec() {
    in_both_modes(2, |weft| {
        let world = weft.world();
        for len in LENGTHS {
            if world.rank() == 0 {
                world.send(1, 1, &pattern(len, 1))?;
                world.send_synchronous(1, 2, &pattern(len, 2))?;
            } else {
                assert_eq!(world.probe(Any, Any)?.len, len);
                let mut room = vec![0u8; len + 5];
                let status = world.receive(0, 1, &mut room)?;
                assert!(room[..status.len] == pattern(len, 1));
                let (data, status) = world.receive_vec::<u8>(Any, Any)?;
                assert!(data == pattern(len, 2) && (status.source, status.tag) == (0, 2));
            }
        }
        Ok(())
    });
}

pub fn structs_and_values(weft: &Weft) -> Outcome {
    let world = weft.world();
    let other = 1 - world.rank();
    let cell = |id| Cell { position: [1.0, 2.0, 3.0], id: id as u32 };
    let mut heard = [cell(9)];
    world.send_receive(other, other, 0, &[cell(world.rank())], &mut heard)?;
    assert_eq!(heard, [cell(other)]);
    for order in [Order::Draw { name: "é".into(), points: vec![(-1, 0.5); 9] }, Order::Stop] {
        world.send_value(other, 0, &order)?;
        assert_eq!(world.receive_value::<Order>(other, 0)?.0, order);
    }
    Ok(())
}

#[test]
fn structs_and_serde_values_arrive() {
    on_each_transport(2, structs_and_values);
}

#[test]
fn mistakes_are_errors_and_the_job_goes_on() {
    on_each_transport(2, |weft| {
        let world = weft.world();
        let other = 1 - world.rank();
        assert_eq!(world.send(2, 0, &[0u8]), Err(Error::NoSuchRank { rank: 2, size: 2 }));
        std::assert_matches!(world.probe(usize::MAX, 0), Err(Error::NoSuchRank { .. }));
        assert_eq!(world.probe(0, u32::MAX - 1), Err(Error::TagTooLarge(u32::MAX - 1)));
        (0..4).try_for_each(|_| world.send(other, 0, &[1u16, 2, 3]))?;
        let wrong = Error::WrongType { bytes: 6, wanted: "u32", size: 4 };
        assert_eq!(world.receive(other, 0, &mut [0u32; 9]).unwrap_err(), wrong);
        assert_eq!(world.receive_vec::<u32>(other, 0).unwrap_err(), wrong);
        assert_eq!(world.receive_one::<u16>(other, 0), Err(Error::Truncated { room: 2 }));
        std::assert_matches!(world.receive_value::<u8>(other, 0), Err(Error::Serde { .. }));
        assert_eq!(world.try_probe(Any, Any)?, None);
        Ok(())
    });
}

#[test]
fn threads_share_a_communicator() {
    on_each_transport(2, |weft| {
        let world = weft.world();
        let other = 1 - world.rank();
        let converse = |tag| {
            for round in 0..50u32 {
                world.send(other, tag, &[round + tag]).unwrap();
                assert_eq!(world.receive_one::<u32>(other, tag).unwrap().0, round + tag);
            }
        };
        std::thread::scope(|threads| {
            (0..3).for_each(|tag| _ = threads.spawn(move || converse(tag)))
        });
        Ok(())
    });
}

pub fn a_scope_with_loose_handles(weft: &Weft) -> Outcome {
    let world = weft.world();
    let (other, data) = (1 - world.rank(), pattern(1_100_000, 0));
    let mut rooms = [(); 3].map(|()| vec![0u8; data.len() + 1]);
    let [waited, dropped, forgotten] = &mut rooms;
    world.scope(|scope| {
        let mut sends = Vec::new();
        for tag in 0..3 {
            sends.push(scope.send(other, tag, &data)?);
        }
        let _never_dropped =
            std::mem::ManuallyDrop::new((sends.pop(), scope.receive(other, 2, forgotten)?));
        scope.receive(other, 1, dropped)?;
        let mut receives = vec![scope.receive(other, 0, waited)?];
        let first = Receiving::first_of(&mut receives).unwrap();
        assert!(first.is_done() && first.wait()?.0 == data);
        sends.remove(0).wait()
    })?;
    assert!(rooms.iter().all(|room| room[..data.len()] == data));
    Ok(())
}

#[test]
fn a_scope_ends_transfers_whose_handles_are_dropped_or_forgotten() {
    on_each_transport(2, a_scope_with_loose_handles);
}

#[test]
fn a_scope_that_fails_cancels_its_transfers() {
    on_each_transport(2, |weft| {
        let world = weft.world();
        let (other, data, mut room) = (1 - world.rank(), pattern(1_100_000, 0), [0u8]);
        world.barrier()?;
        let failed = world.scope(|scope| {
            scope.send(other, 1, &data)?;
            scope.receive(other, 2, &mut room)?;
            Err::<(), AnyError>("no luck".into())
        });
        assert_eq!(failed.unwrap_err().to_string(), "no luck");
        world.barrier()?;
        world.send(other, 2, &[7u8])?;
        assert_eq!((world.receive_one::<u8>(Any, Any)?.0, room), (7, [0]));
        Ok(())
    });
}
