//! The exported functions, called as C calls them, on a client whose gateway never answers and whose frames are given
//! to it here. `cli/tests/cli/c_library.rs` plays on real clusters.

mod boundary;
mod header;
mod queues;
mod values;

use crate::api::lifetime::*;
use crate::api::schema::*;
use crate::api::worldmesh_last_error;
use crate::handles::with_session;
use crate::status::Status;
use crate::types::*;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::net::UdpSocket;
use worldmesh_client::untyped::Arrival;
use worldmesh_model::prelude::*;
use worldmesh_replication::wire::Frame;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, predicted)]
struct Place(Position);

#[derive(Kind, Default)]
#[net(id = 1)]
struct Player(Place);

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct TextRpc(Text<4>, #[net(max = 9)] u8);

fn schema() -> Schema {
    Schema::of(|schema| {
        schema.kind::<Player>();
        schema.rpc::<TextRpc>();
    })
}

fn text(text: *const c_char) -> String {
    // SAFETY: the library lends only strings that end in a NUL, and this copies one at once.
    unsafe { CStr::from_ptr(text) }.to_str().unwrap().to_owned()
}

#[track_caller]
fn assert_refused(status: Status, wanted: Status, words: &str) {
    let error = text(worldmesh_last_error());
    assert!(status == wanted && error.contains(words), "{status:?}: {error}");
}

/// What a call fills in.
#[track_caller]
fn output_of<T>(call: impl FnOnce(*mut T, u32) -> Status) -> T {
    let mut value = MaybeUninit::uninit();
    assert_eq!(
        call(value.as_mut_ptr(), size_of::<T>() as u32),
        Status::Ok,
        "{}",
        text(worldmesh_last_error())
    );
    // SAFETY: a call that succeeds has filled it.
    unsafe { value.assume_init() }
}

struct TestClient {
    client: Client,
    _gateway: UdpSocket,
}

impl TestClient {
    fn new() -> Self {
        let gateway = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = CString::new(gateway.local_addr().unwrap().to_string()).unwrap();
        let flags = OptionFlag::Insecure as u32 | OptionFlag::Loading as u32;
        let options = Options {
            gateways: address.as_ptr(),
            account: c"ada".as_ptr(),
            flags,
            patience_ms: 0,
            token: std::ptr::null(),
            authority: std::ptr::null(),
        };
        // SAFETY: the pointers are to whole values.
        let client = output_of(|client, _| unsafe {
            worldmesh_connect(&options, size_of::<Options>() as u32, client)
        });
        Self { client, _gateway: gateway }
    }

    fn of(schema: Schema) -> Self {
        let test = Self::new();
        test.receive(Frame::World(schema.into())).unwrap();
        test
    }

    fn receive(&self, frame: Frame) -> Result<(), worldmesh_client::Error> {
        let mut taken = None;
        with_session(self.client, |session| {
            taken = Some(session.handle_arrival(Arrival::Frame(frame.encode())));
            Ok(Status::Ok)
        });
        taken.unwrap()
    }

    fn report(&self) -> Report {
        // SAFETY: the pointer is to a whole value.
        output_of(|report, size| unsafe { worldmesh_report(self.client, report, size) })
    }

    #[track_caller]
    fn find(&self, group: Group, path: &str) -> Item {
        let path = CString::new(path).unwrap();
        // SAFETY: the pointers are to whole values.
        output_of(|item, _| unsafe { worldmesh_find(self.client, group as Item, path.as_ptr(), item) })
    }

    fn describe(&self, item: Item) -> ItemInfo {
        // SAFETY: the pointer is to a whole value.
        output_of(|info, size| unsafe { worldmesh_describe(self.client, item, info, size) })
    }
}

impl Drop for TestClient {
    fn drop(&mut self) {
        worldmesh_free(self.client);
    }
}
