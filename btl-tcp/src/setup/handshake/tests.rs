use super::*;

fn job(rank: Rank) -> Job {
    Job { rank, size: 3, local_size: 1, host: [0; 16], secret: [0x5e; 32] }
}

/// Runs a handshake, letting `meddle` at each greeting. Gives the greetings and who chose when.
fn run(
    ranks: [Rank; 2],
    nonces: [u8; 2],
    mut meddle: impl FnMut(usize, &mut Greeting),
) -> Result<(Vec<Greeting>, Vec<Rank>), Objection> {
    let (dialer, hello) = Handshake::dial(&job(ranks[0]), ranks[1], [nonces[0]; 16]);
    let mut ends = [dialer, Handshake::listen([nonces[1]; 16])];
    let (mut said, mut chose, mut next) = (Vec::new(), Vec::new(), Some(hello));
    while let Some(mut greeting) = next {
        meddle(said.len(), &mut greeting);
        said.push(greeting);
        let hearer = said.len() % 2;
        let progress = ends[hearer].hear(&job(ranks[hearer]), &greeting)?;
        chose.extend(progress.is_chosen.then_some(ranks[hearer]));
        next = progress.reply;
    }
    Ok((said, chose))
}

#[test]
fn the_lower_rank_chooses_first_whoever_dials() {
    for (ranks, greetings) in [([0, 2], 3), ([2, 0], 4)] {
        let (said, chose) = run(ranks, [1, 2], |_, _| {}).unwrap();
        assert_eq!((said.len(), chose), (greetings, vec![0, 2]));
        let bytes: &[u8] = bytemuck::cast_slice(&said);
        assert!(!bytes.windows(4).any(|window| window == [0x5e; 4]), "the secret is on the wire");
    }
}

#[test]
fn no_bit_of_any_greeting_can_be_changed() {
    for (step, bit) in (0..4).flat_map(|step| (0..512).map(move |bit| (step, bit))) {
        let result = run([2, 0], [1, 2], |now, greeting| {
            bytemuck::bytes_of_mut(greeting)[bit / 8] ^= u8::from(now == step) << (bit % 8);
        });
        assert!(result.is_err(), "bit {bit} of greeting {step}");
    }
}

#[test]
fn a_recorded_handshake_is_of_no_use() {
    let (recorded, _) = run([2, 0], [1, 2], |_, _| {}).unwrap();
    for (side, nonces) in [(0, [1, 9]), (1, [9, 2])] {
        let result = run([2, 0], nonces, |step, greeting| {
            if step % 2 == side {
                *greeting = recorded[step];
            }
        });
        assert_eq!(result.err(), Some(Objection::OtherJob));
    }
}

#[test]
fn only_the_rank_that_was_called_answers_and_only_to_a_rank_that_exists() {
    for (from, to) in [(0, 2), (1, 1), (3, 1)] {
        let (_, hello) = Handshake::dial(&job(from), to, [1; 16]);
        let result = Handshake::listen([2; 16]).hear(&job(1), &hello);
        assert_eq!(result.err(), Some(Objection::OtherRank));
    }
}

#[test]
fn an_objection_reaches_the_dialer() {
    for objection in Objection::ALL {
        let (mut dialer, _) = Handshake::dial(&job(0), 1, [1; 16]);
        assert_eq!(dialer.hear(&job(0), &objection.greeting()).err(), Some(objection));
    }
}
