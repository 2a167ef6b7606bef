//! Lists, text and bytes with a fixed capacity.

use crate::seeded;
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::{prop_assert_eq, proptest};
use worldmesh_model::{Blob, Full, List, Text, to_words};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_list_behaves_as_a_bounded_vec(operations in vec((0..10, any::<u8>()), 60)) {
        let mut list = List::<u8, 4>::default();
        let mut model = Vec::new();
        for (operation, item) in operations {
            let index = usize::from(item % 5);
            match operation {
                0 => {
                    list.clear();
                    model.clear();
                }
                1 => prop_assert_eq!(list.pop(), model.pop()),
                2..5 => prop_assert_eq!(list.swap_remove(index), (index < model.len()).then(|| model.swap_remove(index))),
                _ => prop_assert_eq!(list.push(item).ok(), (model.len() < 4).then(|| model.push(item))),
            }
            let fresh = List::<u8, 4>::try_from(&model[..]).unwrap();
            prop_assert_eq!((&*list, list, to_words(&list)), (&*model, fresh, to_words(&fresh)));
        }
    }
}

#[test]
fn swap_removing_the_last_item_just_shortens_the_list() {
    let mut list = List::<u8, 2>::try_from(&[1, 2][..]).unwrap();
    assert_eq!((list.swap_remove(1), &*list), (Some(2), &[1][..]));
    assert_eq!((list.swap_remove(0), list.swap_remove(0), list.len()), (Some(1), None, 0));
}

#[test]
fn what_does_not_fit_is_refused() {
    assert!(matches!(List::<u8, 2>::try_from(&[1, 2, 3][..]), Err(Full { capacity: 2, .. })));
    assert!(matches!(Blob::<2>::try_from(&[1, 2, 3][..]), Err(Full { capacity: 2, .. })));
    assert!(matches!(Text::<2>::try_from("hé"), Err(Full { capacity: 2, .. })));
    assert_eq!(*Blob::<2>::try_from(&[0, 0][..]).unwrap(), [0, 0]);
}

#[test]
fn text_is_truncated_between_characters() {
    let cut = ["", "abcd", "abcde", "abcé", "a🦀"].map(|text| Text::<4>::truncated(text).to_string());
    assert_eq!(cut, ["", "abcd", "abcd", "abc", "a"]);
    assert_eq!(format!("{0} {0:?}", Text::<4>::truncated("hé")), r#"hé "hé""#);
}
