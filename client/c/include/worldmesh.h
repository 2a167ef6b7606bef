// The worldmesh client, for game engines. docs/reference/c-client.md is its manual.
// Generated from client/c/src by cbindgen. Do not edit.
//
// Status    A function gives WORLDMESH_STATUS_OK, or a number above 0 if there is nothing to do, or one below 0 for an
//           error, which worldmesh_last_error() explains.
// Pointers  Each must be null, which is refused, or valid for the size that goes with it. Strings are UTF-8 and end
//           in a NUL. The library keeps none of yours but a step's, and you free none of its own.
// Structs   Pass `sizeof` with each. They only ever grow at the end, so a program works with any later library.
// Threads   Any thread may use a client, one at a time. Only worldmesh_free() waits for anything.
// Values    A component, constant, input, RPC or event is its fields in order, as WorldmeshType lays each out. Every
//           number takes 8 bytes, so a struct of double, int64_t and uint64_t matches with no padding.

#ifndef WORLDMESH_H
#define WORLDMESH_H

#include <stdint.h>

// A field of text or bytes, with room for `capacity` of them. No NUL is counted, and a full one has none.
#define WORLDMESH_BYTES(capacity) struct { uint64_t length; char bytes[((capacity) + 7) / 8 * 8]; }

// The version of this header. It rises whenever something is added, and nothing is ever changed or taken away.
#define WORLDMESH_VERSION 3

// How a call ended. Errors are below 0.
enum WorldmeshStatus
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    WORLDMESH_STATUS_OK = 0,
    // There is no such thing now: the entity is not in view or lacks the component, or the queue is empty.
    WORLDMESH_STATUS_ABSENT = 1,
    // It was not sent, since too many before it have yet to be applied. Skip an input, or send an RPC again later.
    WORLDMESH_STATUS_BEHIND = 2,
    // A null pointer, a wrong size, or an index, item or number that does not fit the call.
    WORLDMESH_STATUS_ARGUMENT = -1,
    // The client was never made, or has been freed.
    WORLDMESH_STATUS_HANDLE = -2,
    // Another call is using the client: on another thread, or further up this one.
    WORLDMESH_STATUS_BUSY = -3,
    // It is too early or too late for this call.
    WORLDMESH_STATUS_STATE = -4,
    // The schema has nothing of that name.
    WORLDMESH_STATUS_UNKNOWN = -5,
    // A field does not allow the value.
    WORLDMESH_STATUS_INVALID = -6,
    // This client does not control the entity.
    WORLDMESH_STATUS_FORBIDDEN = -7,
    // The array is too short.
    WORLDMESH_STATUS_TOO_SMALL = -8,
    // The operating system refused a thread.
    WORLDMESH_STATUS_SYSTEM = -9,
    // A bug in the library. The client can only be freed, and other clients are unharmed.
    WORLDMESH_STATUS_PANIC = -10,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshStatus WorldmeshStatus;
#else
typedef int32_t WorldmeshStatus;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How far a client has come.
enum WorldmeshState
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The schema is not known yet.
    WORLDMESH_STATE_CONNECTING = 0,
    // The schema is known, as it is from now on. The client waits for worldmesh_loaded().
    WORLDMESH_STATE_LOADING = 1,
    // The avatar is on its way.
    WORLDMESH_STATE_JOINING = 2,
    // The avatar is in the world.
    WORLDMESH_STATE_PLAYING = 3,
    // The gateway was lost, and the client is finding another. The view holds still, and RPCs are queued.
    WORLDMESH_STATE_RESUMING = 4,
    // After worldmesh_leave(). Keep polling.
    WORLDMESH_STATE_LEAVING = 5,
    // For good. What had arrived can still be read.
    WORLDMESH_STATE_CLOSED = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshState WorldmeshState;
#else
typedef uint32_t WorldmeshState;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why a client is closed.
enum WorldmeshEnd
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It is not.
    WORLDMESH_END_NONE = 0,
    // By worldmesh_leave().
    WORLDMESH_END_LEFT = 1,
    // By the game, whose words are the reason.
    WORLDMESH_END_KICKED = 2,
    // The account logged in somewhere else.
    WORLDMESH_END_REPLACED = 3,
    // No gateway let it in. A new client may do better.
    WORLDMESH_END_UNREACHABLE = 4,
    // The gateway will not let this account in, as when its token is bad or its avatar is quarantined. Or the
    // client does not trust the gateway.
    WORLDMESH_END_REFUSED = 5,
    // The gateway speaks another version of the protocol, or a resume led to another world.
    WORLDMESH_END_MISMATCH = 6,
    // One end broke the protocol.
    WORLDMESH_END_PROTOCOL = 7,
    // A bug in the library.
    WORLDMESH_END_PANIC = 8,
    // Its token had expired. A new client with a fresh one can work.
    WORLDMESH_END_EXPIRED = 9,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshEnd WorldmeshEnd;
#else
typedef uint32_t WorldmeshEnd;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What has happened to an entity in WORLDMESH_VIEW_SHOWN.
enum WorldmeshNoticeType
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It has appeared. After a long frame it may be hidden again already, and then cannot be read.
    WORLDMESH_NOTICE_TYPE_SPAWN = 1,
    // It was despawned, or has left the view. Stop drawing it, and keep what it took to build.
    WORLDMESH_NOTICE_TYPE_HIDE = 2,
    // It is back within a second.
    WORLDMESH_NOTICE_TYPE_SHOW = 3,
    // It has been hidden for a second, and is forgotten.
    WORLDMESH_NOTICE_TYPE_DESPAWN = 4,
    // A watched component has changed, come or gone.
    WORLDMESH_NOTICE_TYPE_CHANGE = 5,
    // 16 MiB of notices went untaken, and were dropped. Forget every entity: each is about to be spawned again.
    WORLDMESH_NOTICE_TYPE_RESET = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshNoticeType WorldmeshNoticeType;
#else
typedef uint32_t WorldmeshNoticeType;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why an RPC was not run.
enum WorldmeshSkipCause
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A zone that has since crashed may have run it. All, some or none of its effects may have lasted.
    WORLDMESH_SKIP_CAUSE_MAY_HAVE_RUN = 0,
    // Its handler is switched off, after faults in the game's code.
    WORLDMESH_SKIP_CAUSE_SWITCHED_OFF = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshSkipCause WorldmeshSkipCause;
#else
typedef uint32_t WorldmeshSkipCause;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What an item is. For a field, it is also how that lies in a value.
enum WorldmeshType
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It only holds others.
    WORLDMESH_TYPE_GROUP = 1,
    // Its children are its components, and then its constants.
    WORLDMESH_TYPE_KIND = 2,
    // This and the next four are values, whose children are their fields.
    WORLDMESH_TYPE_COMPONENT = 3,
    WORLDMESH_TYPE_CONSTANT = 4,
    WORLDMESH_TYPE_INPUT = 5,
    WORLDMESH_TYPE_RPC = 6,
    WORLDMESH_TYPE_EVENT = 7,
    // It has a `text`, and a `number` too if it is one. True is 1.
    WORLDMESH_TYPE_SETTING = 8,
    // It has a `number`.
    WORLDMESH_TYPE_VARIANT = 9,
    // uint64_t: 0 or 1.
    WORLDMESH_TYPE_BOOL = 32,
    // int64_t.
    WORLDMESH_TYPE_INT = 33,
    // uint64_t.
    WORLDMESH_TYPE_UINT = 34,
    // double.
    WORLDMESH_TYPE_FLOAT = 35,
    // double[length].
    WORLDMESH_TYPE_VECTOR = 36,
    // double[3]: x, y and z in metres. y is up.
    WORLDMESH_TYPE_POSITION = 37,
    // double: radians from the x axis towards the z axis.
    WORLDMESH_TYPE_ANGLE = 38,
    // double[4]: x, y, z and w.
    WORLDMESH_TYPE_QUAT = 39,
    // uint64_t. Its children are its variants.
    WORLDMESH_TYPE_ENUM = 40,
    // WorldmeshEntity.
    WORLDMESH_TYPE_ENTITY = 41,
    // uint64_t: the tick at which it is due, or 0.
    WORLDMESH_TYPE_TIMER = 42,
    // uint64_t: a count of jumps, from 0 to 255.
    WORLDMESH_TYPE_TELEPORTS = 43,
    // WORLDMESH_BYTES(length), in UTF-8.
    WORLDMESH_TYPE_TEXT = 44,
    // WORLDMESH_BYTES(length).
    WORLDMESH_TYPE_BYTES = 45,
    // `length` of its one child, which is named `item`.
    WORLDMESH_TYPE_ARRAY = 46,
    // A uint64_t that counts those in use, and then an array.
    WORLDMESH_TYPE_LIST = 47,
    // Its children, in order.
    WORLDMESH_TYPE_STRUCT = 48,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshType WorldmeshType;
#else
typedef uint32_t WorldmeshType;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The items at the top of every schema.
enum WorldmeshGroup
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    WORLDMESH_GROUP_KINDS = 1,
    WORLDMESH_GROUP_COMPONENTS = 2,
    WORLDMESH_GROUP_INPUTS = 3,
    WORLDMESH_GROUP_RPCS = 4,
    WORLDMESH_GROUP_EVENTS = 5,
    // The world's settings, such as `name` and `tick_rate`. The game's own are under `game`.
    WORLDMESH_GROUP_SETTINGS = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshGroup WorldmeshGroup;
#else
typedef uint32_t WorldmeshGroup;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The bits of WorldmeshItemInfo.flags.
enum WorldmeshItemFlag
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A kind that never moves.
    WORLDMESH_ITEM_FLAG_STATIC = 1,
    // A kind that is seen at any distance.
    WORLDMESH_ITEM_FLAG_ALWAYS_RELEVANT = 2,
    // A component that can have a step.
    WORLDMESH_ITEM_FLAG_PREDICTED = 4,
    // An RPC or an event that may be lost.
    WORLDMESH_ITEM_FLAG_UNRELIABLE = 8,
    // An RPC that can be sent to any entity.
    WORLDMESH_ITEM_FLAG_OPEN = 16,
    // An event whose cause no crash can take back.
    WORLDMESH_ITEM_FLAG_COMMITTED = 32,
    // A field that is all zeros unless this client controls the entity.
    WORLDMESH_ITEM_FLAG_AUTONOMOUS = 64,
    // A field that is always all zeros, since no client is sent it.
    WORLDMESH_ITEM_FLAG_HIDDEN = 128,
    // A kind that has no position.
    WORLDMESH_ITEM_FLAG_PLACELESS = 256,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshItemFlag WorldmeshItemFlag;
#else
typedef uint32_t WorldmeshItemFlag;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The bits of WorldmeshOptions.flags.
enum WorldmeshOptionFlag
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Accept any certificate. The traffic is encrypted, but anyone on the path could stand in for the gateway.
    WORLDMESH_OPTION_FLAG_INSECURE = 1,
    // Stop at WORLDMESH_STATE_LOADING, with the account not yet logged in, until worldmesh_loaded().
    WORLDMESH_OPTION_FLAG_LOADING = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshOptionFlag WorldmeshOptionFlag;
#else
typedef uint32_t WorldmeshOptionFlag;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The bits of WorldmeshPose.flags.
enum WorldmeshPoseFlag
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // This client controls it.
    WORLDMESH_POSE_FLAG_CONTROLLED = 1,
    // It is this client's avatar.
    WORLDMESH_POSE_FLAG_AVATAR = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshPoseFlag WorldmeshPoseFlag;
#else
typedef uint32_t WorldmeshPoseFlag;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Which state of an entity to read.
enum WorldmeshView
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // What to draw: interpolated a short delay behind, or predicted and smoothed. Notices follow this one.
    WORLDMESH_VIEW_SHOWN = 0,
    // The server's own, from the newest snapshot.
    WORLDMESH_VIEW_NEWEST = 1,
    // The same, but with predicted components as the last input that was sent will leave them.
    WORLDMESH_VIEW_PREDICTED = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WorldmeshView WorldmeshView;
#else
typedef uint32_t WorldmeshView;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// One player's session. 0 is none, and no number is used twice.
typedef uint64_t WorldmeshClient;

// An entity's id, which is the same on the server and in every client. 0 is none.
typedef uint64_t WorldmeshEntity;

// Something in one client's schema: a kind, a component, a field and so on. 0 is none.
typedef uint32_t WorldmeshItem;

// Where an entity is, and how it is turned.
typedef struct WorldmeshPose {
    WorldmeshEntity entity;
    WorldmeshItem kind;
    // Some of WorldmeshPoseFlag.
    uint32_t flags;
    // In metres. y is up.
    double x;
    double y;
    double z;
    // A quaternion, from the first angle or quaternion beside the position. An entity faces along its own x axis.
    float qx;
    float qy;
    float qz;
    float qw;
    // 0 for the open world, UINT32_MAX for a placeless entity, which is at the origin, and else an instance.
    // An instance's number may not fit, and is then folded into another: `space_id` has it whole.
    uint32_t space;
    // Always 0.
    uint32_t reserved;
    // The space's number, as the server and a `SpaceId` field have it.
    uint64_t space_id;
} WorldmeshPose;

// How to connect. Zero it first.
typedef struct WorldmeshOptions {
    // Up to 64 of `host:port`, with commas between them. They are tried in turn, now and at each resume.
    const char *gateways;
    // The guest account to play as: 1 to 127 bytes, with no control characters. It is not read if there is a token.
    const char *account;
    // Some of WorldmeshOptionFlag.
    uint32_t flags;
    // How long to keep trying to join or to resume. 0 means 30,000. No frame counts for more than 250.
    // It starts again after a wait in a login queue, which does not count.
    uint32_t patience_ms;
    // From the game's login service, or null for a guest.
    const char *token;
    // The text of the PEM file of the authority that signed the gateways' certificates. If it is null, they must be
    // ones that the system trusts for the first gateway's host.
    const char *authority;
} WorldmeshOptions;

// A client's state and statistics, as of its last poll.
typedef struct WorldmeshReport {
    WorldmeshState state;
    WorldmeshEnd end;
    // 0 until it is first in the world.
    WorldmeshEntity avatar;
    // Of the newest snapshot.
    uint64_t tick;
    // The moment that WORLDMESH_VIEW_SHOWN shows, in ticks.
    double shown_tick;
    // How far that is behind the newest snapshot.
    double delay_s;
    // QUIC's estimate.
    double round_trip_s;
    // The ticks for which a snapshot came.
    uint64_t snapshots;
    // Their bytes, without the transport's headers.
    uint64_t snapshot_bytes;
    // How many predictions were wrong.
    uint64_t corrections;
    // How far the last of them moved its entity.
    double last_correction_m;
    // Inputs and reliable RPCs that were seen applied.
    uint32_t applied;
    // Those that were sent and are not yet.
    uint32_t unapplied;
    // How often it lost its gateway while playing.
    uint32_t resumes;
    // How many entities WORLDMESH_VIEW_NEWEST has.
    uint32_t entities;
    // Empty until it is closed, and then why, in words that last until worldmesh_free(). It may be a server's text.
    const char *reason;
    // The world's, or 0 before the first login. It changes when the world is rolled back.
    uint64_t epoch;
    // Its position in the gateway's login queue, where 1 is next, or 0 unless it is waiting there.
    uint32_t queue_position;
    // Always 0.
    uint32_t reserved;
} WorldmeshReport;

typedef struct WorldmeshNotice {
    WorldmeshEntity entity;
    WorldmeshNoticeType type;
    WorldmeshItem kind;
    // The rest is for a change.
    WorldmeshItem component;
    uint32_t size;
    // The old value and the new, each null if the entity lacked it. They are aligned to 8 bytes, and last until the
    // next worldmesh_next_notice() or worldmesh_free().
    const void *before;
    const void *after;
} WorldmeshNotice;

// Something that an entity has told this client.
typedef struct WorldmeshEvent {
    // Which event it is.
    WorldmeshItem item;
    uint32_t size;
    // It is aligned to 8 bytes, and lasts until the next worldmesh_next_event() or worldmesh_free().
    const void *value;
} WorldmeshEvent;

// An RPC that counts as applied, but was not run.
typedef struct WorldmeshSkipped {
    // Which RPC it was.
    WorldmeshItem item;
    // Its number: what the report's `applied` and `unapplied` added up to once it was sent.
    uint32_t order;
    WorldmeshSkipCause cause;
} WorldmeshSkipped;

// Moves the component `state` on by one `input`, exactly as the server's step does. The input is as the server will
// get it, rounded. Both are aligned to 8 bytes, and last only for the call.
//
// It runs only inside worldmesh_poll() and the functions that send, on their thread, and runs again for each input
// that is replayed. It must return, so let no exception out, and it cannot use its own client. A state that it leaves
// invalid is undone.
typedef void (*WorldmeshStep)(void *context, void *state, const void *input);

// An item of the schema. What does not apply to it is 0 or empty.
typedef struct WorldmeshItemInfo {
    WorldmeshType type;
    // Some of WorldmeshItemFlag.
    uint32_t flags;
    // The id that the game gave it.
    uint32_t id;
    uint32_t children;
    // A field's bytes from the start of the whole value. Inside an array or a list, this is for the first item.
    uint32_t offset;
    // The bytes of a value or a field.
    uint32_t size;
    // How many parts, items or bytes it has room for.
    uint32_t length;
    // The bits of each of its numbers in the game's own code. Floats of 32 are rounded to that both ways.
    uint32_t width;
    // The range that the game declared for its numbers, or infinity.
    double min;
    double max;
    // Floats are sent as multiples of this.
    double step;
    double number;
    // Both last until worldmesh_free().
    const char *name;
    const char *text;
} WorldmeshItemInfo;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library. A program needs one that is at least the WORLDMESH_VERSION that it was compiled with.
uint32_t worldmesh_version(void);

// Why the last call on this thread that gave an error did so. It is never null, and lasts until the next such call.
const char *worldmesh_last_error(void);

// Gives the pose of every entity in a WorldmeshView. `poses` has room for `capacity` of `size` bytes each, and may be
// null if that is 0. `count` gets how many there are, also when they do not all fit, which is
// WORLDMESH_STATUS_TOO_SMALL. Before the schema is known there are none.
WorldmeshStatus worldmesh_poses(WorldmeshClient client,
                                uint32_t view,
                                struct WorldmeshPose *poses,
                                uint32_t size,
                                uint32_t capacity,
                                uint32_t *count);

// Gives one entity's pose in a WorldmeshView, or WORLDMESH_STATUS_ABSENT.
WorldmeshStatus worldmesh_pose(WorldmeshClient client,
                               uint32_t view,
                               WorldmeshEntity entity,
                               struct WorldmeshPose *pose,
                               uint32_t size);

// Copies out a component of an entity in a WorldmeshView. `size` must be exactly the component's. It gives
// WORLDMESH_STATUS_ABSENT if the entity is not in view, or lacks it, or this client is sent none of its fields.
WorldmeshStatus worldmesh_read(WorldmeshClient client,
                               uint32_t view,
                               WorldmeshEntity entity,
                               WorldmeshItem component,
                               void *value,
                               uint32_t size);

// Makes a client, and starts its connection on a thread of its own. Free it with worldmesh_free().
WorldmeshStatus worldmesh_connect(const struct WorldmeshOptions *options, uint32_t size, WorldmeshClient *client);

// Call this at the start of each frame. It takes in what has arrived, moves what is shown on to `now_s`, and sends
// what is waiting. `now_s` is real time in seconds, by any clock that does not go back.
//
// A connection that fails is no error here: the client resumes, or its report says that it is closed.
WorldmeshStatus worldmesh_poll(WorldmeshClient client, double now_s);

// Gives the client's state and statistics.
WorldmeshStatus worldmesh_report(WorldmeshClient client, struct WorldmeshReport *report, uint32_t size);

// Gives the new epoch, once, after the world has gone back to an earlier state, and otherwise WORLDMESH_STATUS_ABSENT.
//
// Whatever the game was told before may have been undone. The client has logged in afresh by itself, and has dropped
// its unapplied inputs and RPCs, and the events that were waiting.
WorldmeshStatus worldmesh_next_rollback(WorldmeshClient client, uint64_t *epoch);

// Gives the client a fresh token. Every resume is a login, so call it before the last one expires.
WorldmeshStatus worldmesh_set_token(WorldmeshClient client, const char *token);

// Says that the level is loaded, so that the account is logged in. After WORLDMESH_STATE_LOADING it does nothing.
WorldmeshStatus worldmesh_loaded(WorldmeshClient client);

// Waits up to 3 s for the last inputs and RPCs to be applied, and logs out. Poll until the client is closed.
WorldmeshStatus worldmesh_leave(WorldmeshClient client);

// Logs out at once if need be, and frees the client with all that it has lent. It does nothing for 0.
//
// It waits for the client's thread to end: not at all once it has left, and otherwise for up to half a second.
WorldmeshStatus worldmesh_free(WorldmeshClient client);

// From now on, gives a notice whenever this component of a spawned entity changes.
WorldmeshStatus worldmesh_watch(WorldmeshClient client, WorldmeshItem component);

// Takes the oldest notice, or gives WORLDMESH_STATUS_ABSENT. Skip one whose type you do not know.
WorldmeshStatus worldmesh_next_notice(WorldmeshClient client, struct WorldmeshNotice *notice, uint32_t size);

// Takes the oldest event, or gives WORLDMESH_STATUS_ABSENT. Up to 1,024 wait here, and further reliable ones wait
// with the avatar.
WorldmeshStatus worldmesh_next_event(WorldmeshClient client, struct WorldmeshEvent *event, uint32_t size);

// Takes the oldest RPC that a zone did not run, or gives WORLDMESH_STATUS_ABSENT. Only the last 256 are kept.
WorldmeshStatus worldmesh_next_skipped(WorldmeshClient client, struct WorldmeshSkipped *skipped, uint32_t size);

// Gives how many inputs to send now, and counts them as sent. One is due for each of the server's ticks, and at most
// five after a long frame. None is while there is no avatar.
WorldmeshStatus worldmesh_inputs_due(WorldmeshClient client, uint32_t *count);

// Queues an input or an RPC for the avatar, and predicts an input's step. `size` must be exactly the item's, and
// `value` may be null if that is 0. It goes out at the next worldmesh_flush() or worldmesh_poll().
WorldmeshStatus worldmesh_send(WorldmeshClient client, WorldmeshItem item, const void *value, uint32_t size);

// The same for any entity that this client controls, or for any at all if the RPC is open. An input takes the place of
// that tick's input to the avatar.
WorldmeshStatus worldmesh_send_to(WorldmeshClient client,
                                  WorldmeshEntity entity,
                                  WorldmeshItem item,
                                  const void *value,
                                  uint32_t size);

// Sends what is queued, in one datagram. Call it once a frame, after the inputs, or they wait for the next poll.
WorldmeshStatus worldmesh_flush(WorldmeshClient client);

// Predicts a component of each entity of a kind that this client controls: `step` is called for each such input to
// it. The sizes are those that the step expects, and must be exactly the component's and the input's. The step and its
// `context` must last until worldmesh_free().
WorldmeshStatus worldmesh_predict(WorldmeshClient client,
                                  WorldmeshItem kind,
                                  WorldmeshItem component,
                                  uint32_t component_size,
                                  WorldmeshItem input,
                                  uint32_t input_size,
                                  WorldmeshStep step,
                                  void *context);

// Gives the cosine `x` and the sine `z` of an angle field, to the same last bit as the server's `Angle::direction`,
// which the platform's own functions may not. A step can call it.
WorldmeshStatus worldmesh_direction(double angle, double *x, double *z);

// Finds a child of `parent` by name, or one further down by a path such as `Motion.position`. The fields of a tuple
// are named `0`, `1` and so on.
WorldmeshStatus worldmesh_find(WorldmeshClient client, WorldmeshItem parent, const char *path, WorldmeshItem *item);

// Gives the child of `parent` at `index`, from 0.
WorldmeshStatus worldmesh_child(WorldmeshClient client, WorldmeshItem parent, uint32_t index, WorldmeshItem *item);

// Says what an item is.
WorldmeshStatus worldmesh_describe(WorldmeshClient client,
                                   WorldmeshItem item,
                                   struct WorldmeshItemInfo *info,
                                   uint32_t size);

// Copies out a kind's constant. `size` must be exactly its size.
WorldmeshStatus worldmesh_read_constant(WorldmeshClient client, WorldmeshItem constant, void *value, uint32_t size);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* WORLDMESH_H */
