//! Inputs, RPCs and prediction.

use super::schema::{ItemFlag, Type};
use super::{Client, Entity, Item};
use crate::handles::with;
use crate::memory::{Out, read_words};
use crate::session::{Session, known};
use crate::status::{Outcome, Status, guard};
use crate::words::tidy;
use std::ffi::c_void;
use worldmesh_client::{InputError, untyped};
use worldmesh_model::{Angle, Command, EntityId, KindId};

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
    with(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::number(count, "count")? };
        let due = std::iter::repeat(()).take_while(|()| session.is_live() && session.client.input_is_due());
        Ok(out.set(due.count() as u32))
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
) -> Outcome {
    let items = known(&session.items)?;
    let node = items.of_type(item, &[Type::Input, Type::Rpc], "an input or an RPC")?.of_size(size)?;
    // SAFETY: the caller's promise is the same.
    let mut words = unsafe { read_words(value, size)? };
    if !session.is_live() {
        return Status::State.because("the client is leaving, or closed");
    }
    let is_controlled = |id| {
        session.avatar == Some(id)
            || session.client.entity(id).is_some_and(|seen| seen.controlled().is_some())
    };
    if let Some(id) = to.filter(|id| node.flags & ItemFlag::Open as u32 == 0 && !is_controlled(*id)) {
        return Status::Forbidden
            .because(format!("only the controller of entity {id} may send it {}", node.name()));
    }
    let command = if node.r#type == Type::Input { Command::Input(node.id) } else { Command::Rpc(node.id) };
    // Tidying would cut short what is too long, so the check comes first.
    let checked = items.catalog.write_command(command, &words).map_err(InputError::from);
    tidy(&node.fields, &mut words);
    match checked.and_then(|_| untyped::send(&mut session.client, to, command, &words)) {
        Ok(()) => Ok(Status::Ok),
        Err(InputError::Behind | InputError::Backlog) => Ok(Status::Behind),
        Err(error) => Status::Invalid.because(error.to_string()),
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
    with(client, |session| unsafe { send(session, None, item, value, size) })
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
    with(client, |session| match EntityId::from_bits(entity) {
        // SAFETY: the header's promise.
        Some(id) => unsafe { send(session, Some(id), item, value, size) },
        None => Status::Argument.because("0 is no entity"),
    })
}

/// Sends what is queued, in one datagram. Call it once a frame, after the inputs, or they wait for the next poll.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_flush(client: Client) -> Status {
    with(client, |session| {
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
    with(client, |session| {
        let items = known(&session.items)?;
        let of = items.of_type(kind, &[Type::Kind], "a kind")?;
        let state = items.of_type(component, &[Type::Component], "a component")?.of_size(component_size)?;
        let order = items.of_type(input, &[Type::Input], "an input")?.of_size(input_size)?;
        let Some(step) = step else { return Status::Argument.because("`step` is null") };
        let layout = &items.catalog[KindId(of.id)];
        let Some(part) = layout.part(state.id).filter(|part| layout.parts()[*part].predicted) else {
            return Status::Argument.because(format!(
                "{} is not a predicted component of {}",
                state.name(),
                of.name()
            ));
        };
        if !session.predicted.insert([kind, component, input]) {
            return Status::State.because(format!(
                "{} of {} already has a step for {}",
                state.name(),
                of.name(),
                order.name()
            ));
        }
        let (record, fields) = (layout.parts()[part].record.clone(), order.fields.clone());
        // As a number it can go with the client to another thread, which is the caller's choice to make.
        let context = context.expose_provenance();
        let on_words = move |state: &mut [u64], input: &[u64]| {
            let mut input = input.to_vec();
            tidy(&fields, &mut input);
            tidy(&record.def().fields, state);
            // SAFETY: the caller vouched for the step and its context until the client is freed, and for these sizes.
            unsafe {
                step(
                    std::ptr::with_exposed_provenance_mut(context),
                    state.as_mut_ptr().cast(),
                    input.as_ptr().cast(),
                )
            };
            // One that is invalid must stay so, to be undone.
            if record.check(state).is_ok() {
                tidy(&record.def().fields, state);
            }
        };
        untyped::predict(&mut session.client, KindId(of.id), part, order.id, Box::new(on_words));
        Ok(Status::Ok)
    })
}

/// Gives the cosine `x` and the sine `z` of an angle field, to the same last bit as the server's `Angle::direction`,
/// which the platform's own functions may not. A step can call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_direction(angle: f64, x: *mut f64, z: *mut f64) -> Status {
    guard(|| {
        // SAFETY: the header's promise.
        let (x, z) = unsafe { (Out::number(x, "x")?, Out::number(z, "z")?) };
        let direction = Angle(angle as f32).direction();
        x.set(direction.x);
        Ok(z.set(direction.z))
    })
}
