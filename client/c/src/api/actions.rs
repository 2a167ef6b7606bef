//! Inputs, RPCs and prediction.

use crate::handles::with_session;
use crate::memory::{Out, read_words};
use crate::normalise::normalise;
use crate::session::{Session, require_schema};
use crate::status::{CallResult, Status, guard};
use crate::types::{Client, Entity, Item, ItemFlag, Type};
use std::ffi::c_void;
use worldmesh_client::{InputError, untyped};
use worldmesh_model::{ActionId, Angle, EntityId, KindId};

/// Moves the component `state` on by one `input`, exactly as the server's step does. The input is as the server will
/// get it, rounded. Both are aligned to 8 bytes, and last only for the call.
///
/// It runs only inside worldmesh_poll() and the functions that send, on their thread, and runs again for each input
/// that is replayed. It must return, so let no exception out, and it cannot use its own client. A state that it leaves
/// invalid is undone.
pub type Step = Option<unsafe extern "C" fn(context: *mut c_void, state: *mut c_void, input: *const c_void)>;

/// Gives how many inputs to send now, and counts them as sent. One is due for each of the server's ticks, and at most
/// five after a long frame. None is while there is no avatar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_inputs_due(client: Client, count: *mut u32) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::number(count, "count")? };
        let mut due = 0;
        while session.is_live() && session.client.input_is_due() {
            due += 1;
        }
        Ok(out.set(due))
    })
}

/// # Safety
/// Unless it is null, `value` must have `size` bytes.
unsafe fn send(
    session: &mut Session,
    to: Option<EntityId>,
    item: Item,
    value: *const c_void,
    size: u32,
) -> CallResult {
    let items = require_schema(&session.items)?;
    let node =
        items.require_type(item, &[Type::Input, Type::Rpc], "an input or an RPC")?.require_size(size)?;
    // SAFETY: the caller's promise is the same.
    let mut words = unsafe { read_words(value, size)? };
    if !session.is_live() {
        return Status::State.error("the client is leaving, or closed");
    }
    let is_controlled = |id| {
        session.avatar == Some(id)
            || session.client.entity(id).is_some_and(|seen| seen.controlled().is_some())
    };
    if let Some(id) = to.filter(|id| node.flags & ItemFlag::Open as u32 == 0 && !is_controlled(*id)) {
        return Status::Forbidden
            .error(format!("only the controller of entity {id} may send it {}", node.name()));
    }
    let action = if node.r#type == Type::Input { ActionId::Input(node.id) } else { ActionId::Rpc(node.id) };
    // Normalising would cut short what is too long, so the check comes first.
    let checked = items.catalog.write_action(action, &words).map_err(InputError::from);
    normalise(&node.fields, &mut words);
    match checked.and_then(|_| untyped::send(&mut session.client, to, action, &words)) {
        Ok(()) => Ok(Status::Ok),
        Err(InputError::Behind | InputError::Backlog) => Ok(Status::Behind),
        Err(error) => Status::Invalid.error(error.to_string()),
    }
}

/// Queues an input or an RPC for the avatar, and predicts an input's step. `size` must be exactly the item's, and
/// `value` may be null if that is 0. It goes out at the next worldmesh_flush() or worldmesh_poll().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_send(
    client: Client,
    item: Item,
    value: *const c_void,
    size: u32,
) -> Status {
    // SAFETY: the header's promise.
    with_session(client, |session| unsafe { send(session, None, item, value, size) })
}

/// The same for any entity that this client controls, or for any at all if the RPC is open. An input takes the place of
/// that tick's input to the avatar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_send_to(
    client: Client,
    entity: Entity,
    item: Item,
    value: *const c_void,
    size: u32,
) -> Status {
    with_session(client, |session| match EntityId::from_bits(entity) {
        // SAFETY: the header's promise.
        Some(id) => unsafe { send(session, Some(id), item, value, size) },
        None => Status::Argument.error("0 is no entity"),
    })
}

/// Sends what is queued, in one datagram. Call it once a frame, after the inputs, or they wait for the next poll.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_flush(client: Client) -> Status {
    with_session(client, |session| {
        session.flush();
        Ok(Status::Ok)
    })
}

/// Predicts a component of each entity of a kind that this client controls: `step` is called for each such input to
/// it. The sizes are those that the step expects, and must be exactly the component's and the input's. The step and its
/// `context` must last until worldmesh_free().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_predict(
    client: Client,
    kind: Item,
    component: Item,
    component_size: u32,
    input: Item,
    input_size: u32,
    step: Step,
    context: *mut c_void,
) -> Status {
    with_session(client, |session| {
        let items = require_schema(&session.items)?;
        let kind_node = items.require_type(kind, &[Type::Kind], "a kind")?;
        let state =
            items.require_type(component, &[Type::Component], "a component")?.require_size(component_size)?;
        let input_node = items.require_type(input, &[Type::Input], "an input")?.require_size(input_size)?;
        let Some(step) = step else { return Status::Argument.error("`step` is null") };
        let layout = &items.catalog[KindId(kind_node.id)];
        let Some(part) = layout.part(state.id).filter(|part| layout.parts()[*part].predicted) else {
            return Status::Argument.error(format!(
                "{} is not a predicted component of {}",
                state.name(),
                kind_node.name()
            ));
        };
        if !session.predicted.insert([kind, component, input]) {
            return Status::State.error(format!(
                "{} of {} already has a step for {}",
                state.name(),
                kind_node.name(),
                input_node.name()
            ));
        }
        let record = layout.parts()[part].record.clone();
        let fields = input_node.fields.clone();
        // As a number it can go with the client to another thread, which is the caller's choice to make.
        let context = context.expose_provenance();
        let on_words = move |state: &mut [u64], input: &[u64]| {
            let mut input = input.to_vec();
            normalise(&fields, &mut input);
            normalise(&record.def().fields, state);
            // SAFETY: by the header's promise, the step takes these sizes, and it and its context outlast the client.
            unsafe {
                step(
                    std::ptr::with_exposed_provenance_mut(context),
                    state.as_mut_ptr().cast(),
                    input.as_ptr().cast(),
                )
            };
            // One that is invalid must stay so, to be undone.
            if record.check(state).is_ok() {
                normalise(&record.def().fields, state);
            }
        };
        untyped::predict(&mut session.client, KindId(kind_node.id), part, input_node.id, Box::new(on_words));
        Ok(Status::Ok)
    })
}

/// Gives the cosine `x` and the sine `z` of an angle field, to the same last bit as the server's `Angle::direction`,
/// which the platform's own functions may not. A step can call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_direction(angle: f64, x: *mut f64, z: *mut f64) -> Status {
    guard(|| {
        // SAFETY: the header's promise.
        let x = unsafe { Out::number(x, "x")? };
        // SAFETY: the header's promise.
        let z = unsafe { Out::number(z, "z")? };
        let direction = Angle(angle as f32).direction();
        x.set(direction.x);
        Ok(z.set(direction.z))
    })
}
