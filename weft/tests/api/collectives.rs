use crate::*;
use weft::Error;
use weft::operators::{BitXor, Fold, Max, Min, Product, Sum};

#[test]
fn data_moves_among_five_ranks() {
    on_each_transport(5, |weft| {
        let world = weft.world();
        let (rank, all) = (world.rank(), || 0..5);
        let mut data = pattern(150_000, rank);
        world.broadcast(3, &mut data)?;
        assert!(data == pattern(150_000, 3));
        let mut names = vec![rank.to_string(); rank];
        world.broadcast_value(2, &mut names)?;
        assert_eq!(names, ["2", "2"]);

        let pairs = Vec::from_iter(all().flat_map(|from| [from, 10 * from]));
        assert_eq!(world.all_gather(&[rank, 10 * rank])?, pairs);
        assert_eq!(world.gather(1, &[rank, 10 * rank])?, (rank == 1).then(|| pairs.clone()));
        let mut own = [0; 2];
        world.scatter(4, if rank == 4 { &pairs } else { &[] }, &mut own)?;
        assert_eq!(own, [rank, 10 * rank]);
        let dealt = world.all_to_all(&Vec::from_iter(all().map(|to| [rank, to])))?;
        assert!(dealt.into_iter().eq(all().map(|from| [from, rank])));

        let lists = world.all_gather_varied(&vec![rank; rank])?;
        assert!(lists.into_iter().eq(all().map(|from| vec![from; from])));
        let lists = world.all_to_all_varied(&Vec::from_iter(all().map(|to| vec![rank; to])))?;
        assert!(lists.into_iter().eq(all().map(|from| vec![from; rank])));
        Ok(())
    });
}

#[test]
fn reductions_combine_in_order_of_rank() {
    on_each_transport(3, |weft| {
        let world = weft.world();
        let own = world.rank() as i32 + 2;
        let (mut sum, mut product, mut least) = (vec![own; 50_000], [f64::from(own)], [-own as i8]);
        world.all_reduce(&mut sum, Sum)?;
        world.all_reduce(&mut product, Product)?;
        world.all_reduce(&mut least, Min)?;
        assert!(sum == [9; 50_000] && product == [24.0] && least == [-4]);
        let (mut most, mut bits) = ([own], [own]);
        world.reduce(1, &mut most, Max)?;
        world.scan(&mut bits, BitXor)?;
        assert_eq!([most[0], bits[0]], [[2, 2], [4, 1], [4, 5]][world.rank()]);
        let mut digits = [[own, 10]];
        let append =
            |left: [i32; 2], right: [i32; 2]| [left[0] * right[1] + right[0], left[1] * right[1]];
        world.all_reduce(&mut digits, Fold(append))?;
        assert_eq!(digits[0][0], 234);
        Ok(())
    });
}

#[test]
fn new_communicators_have_their_own_ranks_and_messages() {
    on_each_transport(4, |weft| {
        let world = weft.world();
        let half = world.split(world.rank() as u32 % 2, -(world.rank() as i32))?;
        assert_eq!(half.all_gather(&[world.rank()])?, [world.rank() % 2 + 2, world.rank() % 2]);
        let twin = half.duplicate()?;
        twin.send(1 - half.rank(), 0, &[1u8])?;
        half.send(1 - half.rank(), 0, &[2u8])?;
        assert_eq!(
            [half.receive_one::<u8>(weft::Any, 0)?.0, twin.receive_one(weft::Any, 0)?.0],
            [2, 1]
        );
        assert_eq!(world.split_by_host()?.size(), 4);
        Ok(())
    });
}

#[test]
fn wrong_roots_and_lengths_are_errors() {
    on_each_transport(2, |weft| {
        let world = weft.world();
        assert_eq!(world.broadcast(2, &mut [0u8]), Err(Error::NoSuchRank { rank: 2, size: 2 }));
        assert_eq!(world.all_to_all(&[0u8; 3]), Err(Error::Uneven { len: 3, ranks: 2 }));
        assert_eq!(
            world.all_reduce(&mut vec![0; 1 + world.rank()], Sum),
            Err(Error::LengthMismatch)
        );
        Ok(world.barrier()?)
    });
}
