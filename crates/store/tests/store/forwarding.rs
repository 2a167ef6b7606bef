//! Mail that a commit's reply lets a zone hand straight to another.

use crate::fixture::*;
use worldmesh_store::*;

against_every_store! {
    what_is_forwarded_is_what_its_zone_would_fetch_and_can_be_consumed_unfetched,
    nothing_is_forwarded_to_a_zone_if_any_of_it_could_overtake_a_letter,
    a_receiver_with_much_mail_fetches_the_rest,
}

fn what_is_forwarded_is_what_its_zone_would_fetch_and_can_be_consumed_unfetched(mut s: Fixture) {
    let [a, b] = s.start([]);
    let [sender, neighbour] = [1, 2].map(|serial| s.spawn(a, serial));
    let (receiver, avatar) = (s.spawn(b, 1), s.enter(b, "ada"));
    let addresses = [to(&receiver), to(&neighbour), Address::Key("ada".into()), to(&receiver)];
    let reply = s.send(a, addresses.into_iter().zip(1..).map(|(to, ordinal)| (to, letter(&sender, ordinal))));
    assert!(reply.forwarded.keys().eq([&b]));
    let (generations, received): (Vec<_>, Vec<_>) = reply.forwarded[&b].iter().cloned().unzip();
    assert_eq!(generations, [receiver.generation, avatar.generation, receiver.generation]);
    assert_eq!(
        received,
        Vec::from_iter(s.contents().mail.into_iter().filter(|mail| mail.to != neighbour.id))
    );

    let consumed = vec![(received[0].id, MailOutcome::Accepted), (received[1].id, refused())];
    let commit = Commit { consumed, received, ..s.next(b) };
    assert!(s.commit(&commit).mail.iter().map(|(_, mail)| mail.letter.ordinal).eq([4]));
    assert!(s.inbox(a).iter().map(|mail| (mail.letter.ordinal, mail.returned)).eq([(2, false), (3, true)]));
    s.assert_refused(Request::Commit(Commit { number: commit.number + 1, ..commit }));
}

fn nothing_is_forwarded_to_a_zone_if_any_of_it_could_overtake_a_letter(mut s: Fixture) {
    let [a, b] = s.start([]);
    let [first, second, third] = [1, 2, 3].map(|serial| s.spawn(a, serial));
    let receiver = s.spawn(b, 1);
    for sender in [&first, &second] {
        assert_eq!(s.send(a, [(to(&receiver), letter(sender, 1))]).forwarded[&b].len(), 1);
    }
    let reply = s.send(a, [&third, &first].map(|sender| (to(&receiver), letter(sender, 2))));
    assert_eq!((reply.addressed, reply.forwarded.len()), (vec![b], 0));
}

fn a_receiver_with_much_mail_fetches_the_rest(mut s: Fixture) {
    let [a, b] = s.start([]);
    let [busy, second, third] = [1, 2, 3].map(|serial| s.spawn(a, serial));
    let receiver = s.spawn(b, 1);
    s.send(a, (0..63).map(|ordinal| (to(&receiver), letter(&busy, ordinal))));
    let forwarded =
        [second, third].map(|sender| s.send(a, [(to(&receiver), letter(&sender, 0))]).forwarded.len());
    assert_eq!(forwarded, [1, 0]);
}
