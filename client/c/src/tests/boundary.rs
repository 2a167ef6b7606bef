//! Whatever a caller passes, and whatever goes wrong inside, it gets a status.

use super::*;
use crate::api::actions::*;
use crate::api::entities::*;
use crate::api::notices::*;
use crate::memory::Extensible;
use std::ptr::{null, null_mut};
use worldmesh_replication::wire::{Queued, Welcome};

#[test]
fn a_panic_inside_is_a_status_and_spoils_only_its_own_client() {
    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 2)]
    struct Speed(u8);

    let test = TestClient::of(schema());
    let other = TestClient::of(schema());
    let player = test.find(Group::Kinds, "Player");
    // No schema can make a constant that its kind lacks, so reading this one breaks an invariant.
    with_session(test.client, |session| {
        let mut with_constant = schema();
        with_constant.constant::<Player, _>(Speed(1));
        let mut items =
            crate::items::Items::new(worldmesh_model::Catalog::new(with_constant).unwrap().into());
        items.catalog = session.items.take().unwrap().catalog;
        session.items = Some(items);
        Ok(Status::Ok)
    });
    // SAFETY: the pointers are to whole values.
    let status = unsafe {
        let constant = output_of(|item, _| worldmesh_child(test.client, player, 1, item));
        worldmesh_read_constant(test.client, constant, [0u64].as_mut_ptr().cast(), 8)
    };
    assert_refused(status, Status::Panic, "a bug in worldmesh: it is this kind's");
    assert_refused(worldmesh_poll(test.client, 0.0), Status::Panic, "can only be freed");
    assert_eq!(worldmesh_free(test.client), Status::Ok);
    assert_eq!(worldmesh_poll(other.client, 0.0), Status::Ok);
}

#[test]
fn a_handle_that_is_stale_or_invented_is_refused() {
    let stale = TestClient::new().client;
    let _later = TestClient::new();
    for client in [stale, 0, 1, u64::MAX] {
        assert_refused(worldmesh_poll(client, 0.0), Status::Handle, "is not a client");
    }
    assert_refused(worldmesh_free(stale), Status::Handle, "has been freed");
    assert_eq!(worldmesh_free(0), Status::Ok);
}

#[test]
fn another_thread_can_use_a_client_but_not_at_the_same_time() {
    let test = TestClient::new();
    let poll_elsewhere =
        || std::thread::scope(|scope| scope.spawn(|| worldmesh_poll(test.client, 0.0)).join().unwrap());
    assert_eq!(poll_elsewhere(), Status::Ok);
    assert_eq!(with_session(test.client, |_| Ok(poll_elsewhere())), Status::Busy);
}

#[test]
fn bad_options_are_refused_with_the_cause() {
    let gateway = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = gateway.local_addr().unwrap().to_string();
    let [one, many] = [1, 65].map(|count| CString::new(vec![&*address; count].join(",")).unwrap());
    let good = Options {
        gateways: one.as_ptr(),
        account: c"ada".as_ptr(),
        flags: 1,
        patience_ms: 0,
        token: null(),
        authority: null(),
    };
    for (options, later, words) in [
        (Options { gateways: null(), ..good }, 0u64, "`gateways` is null"),
        (Options { gateways: c"".as_ptr(), ..good }, 0, "not a host:port"),
        (Options { gateways: c"127.0.0.1:70000".as_ptr(), ..good }, 0, "not a host:port"),
        (Options { gateways: many.as_ptr(), ..good }, 0, "more than 64"),
        (Options { account: c"a\nb".as_ptr(), ..good }, 0, "no control characters"),
        (Options { account: c"\xff".as_ptr(), ..good }, 0, "`account` is not UTF-8"),
        (Options { flags: 0, authority: c"ca.pem".as_ptr(), ..good }, 0, "no authority's certificate"),
        (Options { authority: c"".as_ptr(), ..good }, 0, "insecure flag"),
        (Options { token: c"not one".as_ptr(), ..good }, 0, "a token is a JWT"),
        (Options { flags: 5, ..good }, 0, "0x5"),
        (good, 1, "too old"),
    ] {
        #[repr(C)]
        struct Later(Options, u64);
        let grown = Later(options, later);
        let mut client = 1;
        // SAFETY: the pointers are null, or to whole values.
        let status =
            unsafe { worldmesh_connect((&raw const grown).cast(), size_of::<Later>() as u32, &mut client) };
        assert_refused(status, Status::Argument, words);
        assert_eq!(client, 0);
    }
}

#[test]
fn bad_arguments_are_refused_with_the_cause() {
    extern "C" fn step(_: *mut std::ffi::c_void, _: *mut std::ffi::c_void, _: *const std::ffi::c_void) {}
    let test = TestClient::of(schema());
    let client = test.client;
    let rpc = test.find(Group::Rpcs, "TextRpc");
    let player = test.find(Group::Kinds, "Player");
    let place = test.find(Group::Components, "Place");
    let mut number = 0;
    let mut room = [0u64; 32];
    let number = &raw mut number;
    let room = room.as_mut_ptr();
    let send = |words: [u64; 3]| {
        // SAFETY: the pointer is to that many bytes.
        unsafe { worldmesh_send(client, rpc, words.as_ptr().cast(), 24) }
    };
    assert_eq!(send([1, 0x41, 9]), Status::Ok);
    assert_refused(send([1, 0x41, 10]), Status::Invalid, "TextRpc.1 is 10, outside 0 to 9");
    assert_refused(send([5, 0x41, 9]), Status::Invalid, "above its capacity of 4");
    assert_refused(send([1, 0xff, 9]), Status::Invalid, "not UTF-8");
    let wrong = |status, words| assert_refused(status, Status::Argument, words);
    wrong(worldmesh_poll(client, f64::NAN), "NaN");
    wrong(worldmesh_watch(client, rpc), "TextRpc is not a component");
    // SAFETY: the pointers are null, or to more than any of these sizes that could be accepted.
    unsafe {
        wrong(worldmesh_connect(null(), 24, room), "`options` is null");
        wrong(worldmesh_report(client, null_mut(), 104), "`report` is null");
        wrong(worldmesh_report(client, room.cast(), 8), "the size of `report` is 8");
        wrong(worldmesh_report(client, room.cast(), u32::MAX), "the size of `report`");
        wrong(worldmesh_find(client, 1, null(), number), "`path` is null");
        wrong(worldmesh_find(client, 0, c"Player".as_ptr(), number), "0 is not an item");
        assert_refused(
            worldmesh_find(client, 1, c"Player.Purse".as_ptr(), number),
            Status::Unknown,
            "no \"Purse\" in Player",
        );
        wrong(worldmesh_child(client, player, 1, number), "Player has 1 children");
        wrong(worldmesh_describe(client, 9999, room.cast(), 80), "9999 is not an item");
        wrong(worldmesh_poses(client, 3, null_mut(), 64, 0, number), "3 is not a view");
        wrong(worldmesh_poses(client, 0, null_mut(), 64, 1, number), "`poses` is null");
        wrong(worldmesh_read(client, 0, 1, place, room.cast(), 16), "Place takes 24 bytes, not 16");
        wrong(worldmesh_read(client, 0, 1, place, null_mut(), 24), "`value` is null");
        wrong(worldmesh_send(client, rpc, null(), 24), "`value` is null");
        wrong(worldmesh_send(client, place, room.cast(), 24), "Place is not an input or an RPC");
        wrong(worldmesh_send_to(client, 0, rpc, room.cast(), 24), "0 is no entity");
        wrong(
            worldmesh_predict(client, player, place, 24, rpc, 24, Some(step), null_mut()),
            "TextRpc is not an input",
        );
        wrong(worldmesh_next_event(client, null_mut(), 16), "`event` is null");
        wrong(worldmesh_direction(0.0, room.cast(), null_mut()), "`z` is null");
        assert_eq!(worldmesh_read(client, 0, 1, place, room.cast(), 24), Status::Absent);
    }
    assert_eq!(test.report().unapplied, 1);
}

#[test]
fn calls_that_need_the_schema_say_so_until_it_comes() {
    let test = TestClient::new();
    assert_refused(worldmesh_loaded(test.client), Status::State, "schema");
    assert_refused(worldmesh_watch(test.client, 1), Status::State, "schema");
    // SAFETY: no poses are asked for, and the other pointer is to a whole value.
    assert_eq!(output_of(|count, _| unsafe { worldmesh_poses(test.client, 0, null_mut(), 64, 0, count) }), 0);
}

#[test]
fn a_struct_from_a_later_header_is_filled_and_then_zeroed() {
    let test = TestClient::of(schema());
    let mut bytes = [0xffu8; 202];
    // SAFETY: there is room, though it need not be aligned.
    assert_eq!(unsafe { worldmesh_report(test.client, bytes[1..].as_mut_ptr().cast(), 200) }, Status::Ok);
    assert_eq!(bytes[1..5], (State::Loading as u32).to_ne_bytes());
    assert!(bytes[1 + size_of::<Report>()..201].iter().all(|byte| *byte == 0));
    assert_eq!([bytes[0], bytes[201]], [0xff; 2]);
}

#[test]
fn the_first_version_of_each_struct_ends_where_it_did() {
    macro_rules! check {
        ($($type:ty: $last:ident $bytes:expr,)*) => {
            $(assert_eq!(std::mem::offset_of!($type, $last) + $bytes, <$type>::FIRST_VERSION_BYTES, stringify!($type));)*
        };
    }
    check! {
        Options: authority size_of::<usize>(),
        Report: reason size_of::<usize>(),
        ItemInfo: text size_of::<usize>(),
        Pose: reserved 4,
        Notice: after size_of::<usize>(),
        crate::api::notices::Event: value size_of::<usize>(),
        crate::api::notices::Skipped: cause 4,
    }
}

#[test]
fn the_join_timeout_runs_out_by_frames_and_a_long_one_counts_for_little() {
    let test = TestClient::new();
    let mut hours = (0..).map(|hour| worldmesh_poll(test.client, f64::from(hour) * 3600.0));
    assert!(hours.by_ref().take(120).all(|status| status == Status::Ok));
    assert_eq!((test.report().state, &*text(test.report().reason)), (State::Connecting, ""));
    hours.next();
    let Report { state, end, reason, .. } = test.report();
    assert_eq!((state, end), (State::Closed, End::Unreachable));
    assert_eq!(text(reason), "no gateway let the client in within 30s");
}

#[test]
fn a_client_in_the_login_queue_has_a_position_and_does_not_time_out() {
    let test = TestClient::new();
    assert_eq!(test.report().queue_position, 0);
    test.receive(Frame::Queued(Queued { position: 7.try_into().unwrap() })).unwrap();
    for second in 0..1000 {
        worldmesh_poll(test.client, f64::from(second));
    }
    assert_eq!((test.report().state, test.report().queue_position), (State::Connecting, 7));

    let avatar = EntityId::from_bits(1).unwrap();
    let welcome = Welcome { schema: schema(), avatar, session: Default::default(), tick: Tick(9), epoch: 1 };
    test.receive(Frame::Welcome(welcome.into())).unwrap();
    assert_eq!(test.report().queue_position, 0);
    test.find(Group::Rpcs, "TextRpc");
}

#[test]
fn a_later_gateway_must_have_the_same_world() {
    let test = TestClient::of(schema());
    test.receive(Frame::World(schema().into())).unwrap();
    let mut faster = schema();
    let mut other = schema();
    faster.settings.tick_rate = 60;
    other.rpcs.clear();
    for (schema, words) in [(faster, "tick_rate is 30 here and 60 there"), (other, "rpcs")] {
        let error = test.receive(Frame::World(schema.into())).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
