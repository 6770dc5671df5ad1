//! The `external32` representation, against bytes worked out from the standard.

use weft_datatype::{Datatype, Predefined};

fn assert_converts(datatype: &Datatype, packed: &[u8], external: &[u8]) {
    let count = datatype.count_in(packed.len()).unwrap();
    let mut encoded = vec![0xaa; datatype.external_len(count).unwrap()];
    datatype.to_external(packed, &mut encoded);
    assert_eq!(encoded, external);
    assert_eq!(decoded(datatype, external, packed.len()), packed);
}

fn decoded(datatype: &Datatype, external: &[u8], len: usize) -> Vec<u8> {
    let mut packed = vec![0xaa; len];
    datatype.from_external(external, &mut packed);
    packed
}

#[test]
fn narrows_longs_and_wide_characters() {
    let minus_two = [0xff, 0xff, 0xff, 0xfe];
    assert_converts(&Predefined::Long.into(), &(-2i64).to_ne_bytes(), &minus_two);
    assert_converts(&Predefined::UnsignedLong.into(), &0xffff_fffe_u64.to_ne_bytes(), &minus_two);
    assert_converts(&Predefined::Wchar.into(), &0xfb01_u32.to_ne_bytes(), &[0xfb, 0x01]);
}

#[test]
fn reverses_each_number_of_a_struct_by_itself() {
    let (complex, pair) = (Predefined::CFloatComplex.into(), Predefined::ShortInt.into());
    let record = Datatype::structure([(0, 1, &complex), (8, 1, &pair)]).unwrap();
    let packed: Vec<u8> = (1..=14).collect();
    let external = [4, 3, 2, 1, 8, 7, 6, 5, 10, 9, 14, 13, 12, 11];
    assert_converts(&record, &packed.repeat(2), &external.repeat(2));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn long_doubles_become_binary128() {
    let datatype = Predefined::LongDouble.into();
    let exact: [(u128, u128); 5] = [
        (0, 0),
        (0x3fff_8000_0000_0000_0000, 0x3fff << 112), // 1
        (0xc000_a000_0000_0000_0000, 0xc000_4000 << 96), // -2.5
        (0x7fff_8000_0000_0000_0000, 0x7fff << 112), // Infinity
        (1, 1 << 49),                                // The least subnormal
    ];
    for (x87, quad) in exact {
        assert_converts(&datatype, &x87.to_ne_bytes(), &quad.to_be_bytes());
    }
    let rounded: [(u128, u128); 3] = [
        (0x4000_8000_0000_0000_0000, (0x4000 << 112) - 1), // Just under 2
        (0x3fff_8000_0000_0000_0000, 0x3fff << 112 | 1 << 48), // A tie
        (0x7fff_8000_0000_0000_0001, 0x7fff << 112 | 1),   // NaN
    ];
    for (x87, quad) in rounded {
        assert_eq!(decoded(&datatype, &quad.to_be_bytes(), 16), x87.to_ne_bytes());
    }
}
