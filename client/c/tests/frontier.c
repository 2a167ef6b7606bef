// The library as an engine meets it, against a real Frontier cluster. cli/tests/cli/c_library.rs runs these.

#include "player.h"

#include "../examples/frontier.h"
#include <pthread.h>

typedef WORLDMESH_BYTES(120) Line;

typedef struct {
    WorldmeshEntity speaker;
    Line text;
} Said;

typedef struct {
    uint64_t gold, asking, offers, bought;
} Purse;

static void predict(Player *player, WorldmeshStep with, void *context) {
    OK(worldmesh_predict(player->client, FIND(player, KINDS, "Player"), FIND(player, COMPONENTS, "Motion"),
                         sizeof(Motion), FIND(player, INPUTS, "Controls"), sizeof(Controls), with, context));
}

// Walks in an arc, stands still, and waits for the server to have done the same.
static void walk(Player *player, int steps) {
    WorldmeshPose from = pose_of(player, WORLDMESH_VIEW_NEWEST, player->report.avatar);
    for (int index = 0; index <= steps; index++) {
        Controls controls = {atan2(-from.z, -from.x) + index * 0.01, index < steps ? 0.9 : 0};
        steer(player, player->report.avatar, "Controls", &controls, sizeof controls);
    }
    UNTIL(player, PLAYING(player) && player->report.unapplied == 0);
    WorldmeshPose to = pose_of(player, WORLDMESH_VIEW_NEWEST, player->report.avatar);
    CHECK(hypot(to.x - from.x, to.z - from.z) > steps * 0.15);
}

static void ask(Player *player, uint64_t price) {
    OK(worldmesh_send(player->client, FIND(player, RPCS, "Ask"), &price, sizeof price));
}

static uint64_t asking(Player *player) {
    Purse purse;
    OK(READ(player, NEWEST, player->report.avatar, "Purse", &purse));
    return purse.asking;
}

static void loading(void) {
    Player ada = join("loading"), again = start("loading", WORLDMESH_OPTION_FLAG_LOADING);
    UNTIL(&again, again.report.state == WORLDMESH_STATE_LOADING);
    CHECK(strcmp(describe(&again, FIND(&again, SETTINGS, "name")).text, "frontier") == 0);
    CHECK(describe(&again, FIND(&again, SETTINGS, "game.carts")).number == 20);
    struct {
        uint64_t count;
        struct {
            WORLDMESH_BYTES(16) name;
            uint64_t power;
        } items[41];
    } catalogue;
    OK(worldmesh_read_constant(again.client, FIND(&again, KINDS, "Player.Catalogue"), &catalogue, sizeof catalogue));
    CHECK(catalogue.count == 41 && SAYS(catalogue.items[39].name, "gold staff") && catalogue.items[39].power == 5);

    // Until it has loaded, the account's earlier session plays on.
    walk(&ada, 20);
    frame(&again);
    CHECK(again.report.state == WORLDMESH_STATE_LOADING && again.report.avatar == 0);
    OK(worldmesh_loaded(again.client));
    UNTIL(&again, PLAYING(&again));
    UNTIL(&ada, CLOSED(&ada));
    CHECK(again.report.avatar == ada.report.avatar && ada.report.end == WORLDMESH_END_REPLACED);
    CHECK(strstr(ada.report.reason, "the account logged in somewhere else"));
    OK(worldmesh_free(ada.client));
    leave(&again);
}

static pthread_t main_thread;
static int steps_taken;

static void checked_step(void *context, void *state, const void *input) {
    WorldmeshClient client = ((Player *)context)->client;
    CHECK(pthread_equal(pthread_self(), main_thread));
    REFUSED(worldmesh_flush(client), BUSY, "in use");
    REFUSED(worldmesh_free(client), BUSY, "in use");
    steps_taken++;
    step(NULL, state, input);
}

static void prediction(void) {
    Player ada = join("prediction");
    WorldmeshEntity avatar = ada.report.avatar;
    Motion newest, predicted;
    main_thread = pthread_self();
    predict(&ada, checked_step, &ada);
    walk(&ada, 90);
    CHECK(steps_taken >= 91 && ada.report.corrections == 0 && ada.report.applied == 91);
    CHECK(ada.report.round_trip_s > 0 && ada.report.snapshots > 0 && ada.report.snapshot_bytes > 0);

    // The step is taken at once, and the server then comes to the same bits.
    Controls south = {acos(0), 1}, still = {acos(0), 0};
    steer(&ada, avatar, "Controls", &south, sizeof south);
    OK(READ(&ada, NEWEST, avatar, "Motion", &newest));
    OK(READ(&ada, PREDICTED, avatar, "Motion", &predicted));
    CHECK(fabs(predicted.z - newest.z - 0.2) < 1e-6);
    steer(&ada, avatar, "Controls", &still, sizeof still);
    UNTIL(&ada, ada.report.unapplied == 0 && pose_of(&ada, WORLDMESH_VIEW_SHOWN, avatar).z == predicted.z);
    OK(READ(&ada, NEWEST, avatar, "Motion", &newest));
    CHECK(memcmp(&newest, &predicted, sizeof newest) == 0);

    // A quarter turn about -y takes x to z.
    WorldmeshPose pose = pose_of(&ada, WORLDMESH_VIEW_SHOWN, avatar);
    CHECK(fabs(pose.qy + sqrt(0.5)) < 1e-6 && fabs(pose.qw - sqrt(0.5)) < 1e-6 && pose.qx == 0 && pose.qz == 0);
    CHECK(pose.flags == (WORLDMESH_POSE_FLAG_CONTROLLED | WORLDMESH_POSE_FLAG_AVATAR));
    leave(&ada);
}

static void hasty_step(void *context, void *state, const void *input) {
    step(context, state, input);
    step(context, state, input);
}

static void correction(void) {
    Player ada = join("correction");
    predict(&ada, hasty_step, NULL);
    walk(&ada, 60);
    CHECK(ada.report.corrections > 0 && ada.report.last_correction_m > 0.1);
    leave(&ada);
}

static void talk(void) {
    Player ada = join("talk");
    const Line *greeting;
    const Said *said;
    UNTIL(&ada, greeting = heard(&ada, "Notice", sizeof *greeting));
    CHECK(SAYS(*greeting, "Welcome to the frontier."));

    // Only its length is said, whatever lies after that.
    Line line = {9, "<b>\xc3\xa9</b> and a secret"};
    OK(worldmesh_send(ada.client, FIND(&ada, RPCS, "Say"), &line, sizeof line));
    UNTIL(&ada, (said = heard(&ada, "Said", sizeof *said)) && said->speaker == ada.report.avatar);
    CHECK(said->text.length == 9 && strcmp(said->text.bytes, "<b>\xc3\xa9</b>") == 0);

    // A leave loses no last call.
    for (uint64_t price = 1; price <= 40; price++) ask(&ada, price);
    leave(&ada);
    ada = join("talk");
    CHECK(asking(&ada) == 40);

    WorldmeshItem say = FIND(&ada, RPCS, "Say");
    for (int count = 0; count < 20; count++) OK(worldmesh_send(ada.client, say, &line, sizeof line));
    UNTIL(&ada, CLOSED(&ada));
    CHECK(ada.report.end == WORLDMESH_END_KICKED && strcmp(ada.report.reason, "You are talking too fast.") == 0);
    CHECK(heard(&ada, "Said", sizeof *said));
    REFUSED(worldmesh_send(ada.client, FIND(&ada, RPCS, "Wave"), NULL, 0), STATE, "closed");
    OK(worldmesh_free(ada.client));
}

static int changed(Player *player, const char *component, WorldmeshNotice *notice) {
    while (worldmesh_next_notice(player->client, notice, sizeof *notice) == WORLDMESH_STATUS_OK) {
        if (notice->type == WORLDMESH_NOTICE_TYPE_CHANGE && notice->entity == player->report.avatar) {
            CHECK(notice->component == FIND(player, COMPONENTS, component));
            CHECK(notice->kind == FIND(player, KINDS, "Player"));
            return 1;
        }
    }
    return 0;
}

static void changes(void) {
    Player ada = join("changes");
    WorldmeshNotice notice;
    WORLDMESH_BYTES(24) name;
    uint64_t lifts;
    UNTIL(&ada, READ(&ada, SHOWN, ada.report.avatar, "Name", &name) == WORLDMESH_STATUS_OK);
    CHECK(SAYS(name, "changes"));
    CHECK(READ(&ada, SHOWN, ada.report.avatar, "Veiled", &lifts) == WORLDMESH_STATUS_ABSENT);

    // An optional component comes, and goes again at its timer. Mana changes too, but is not watched.
    OK(worldmesh_watch(ada.client, FIND(&ada, COMPONENTS, "Veiled")));
    OK(worldmesh_send(ada.client, FIND(&ada, RPCS, "Veil"), NULL, 0));
    UNTIL(&ada, changed(&ada, "Veiled", &notice));
    CHECK(!notice.before && notice.size == sizeof lifts);
    lifts = *(const uint64_t *)notice.after;
    UNTIL(&ada, changed(&ada, "Veiled", &notice));
    CHECK(*(const uint64_t *)notice.before == lifts && !notice.after && ada.report.shown_tick >= (double)lifts - 1);

    // An unreliable RPC may be lost, so it is sent until it shows.
    WorldmeshItem wave = FIND(&ada, RPCS, "Wave");
    double waving = describe(&ada, FIND(&ada, COMPONENTS, "Actions.current.item.Wave")).number;
    struct {
        uint64_t count, current[4], ends;
    } actions;
    UNTIL(&ada, READ(&ada, NEWEST, ada.report.avatar, "Actions", &actions) == 0 && actions.count > 0) {
        OK(worldmesh_send(ada.client, wave, NULL, 0));
    }
    CHECK(actions.current[0] == waving && actions.ends == 0);
    leave(&ada);
}

static void drive(void *context, void *state, const void *input) {
    (void)context;
    advance(state, *(const double *)input, 0.3);
}

// The nearest of a kind, or one whose entity is 0.
static WorldmeshPose nearest(Player *player, WorldmeshItem kind, WorldmeshPose to) {
    static WorldmeshPose poses[4096];
    WorldmeshPose best = {.x = INFINITY};
    uint32_t count;
    OK(worldmesh_poses(player->client, WORLDMESH_VIEW_NEWEST, poses, sizeof *poses, 4096, &count));
    CHECK(count == player->report.entities);
    for (WorldmeshPose *pose = poses; pose < poses + count; pose++) {
        double closer = hypot(best.x - to.x, best.z - to.z) - hypot(pose->x - to.x, pose->z - to.z);
        if (pose->kind == kind && closer > 0) best = *pose;
    }
    return best;
}

static void carts(void) {
    Player ada = join("carts");
    WorldmeshItem kind = FIND(&ada, KINDS, "Cart"), ring = FIND(&ada, RPCS, "Ring");
    WorldmeshPose cart, at = pose_of(&ada, WORLDMESH_VIEW_NEWEST, ada.report.avatar);
    double reins = atan2(-at.z, -at.x);
    UNTIL(&ada, (cart = nearest(&ada, kind, at)).entity);
    while (hypot(cart.x - at.x, cart.z - at.z) > 3) {
        Controls controls = {atan2(cart.z - at.z, cart.x - at.x), 1};
        steer(&ada, ada.report.avatar, "Controls", &controls, sizeof controls);
        cart = nearest(&ada, kind, at = pose_of(&ada, WORLDMESH_VIEW_NEWEST, ada.report.avatar));
    }
    REFUSED(worldmesh_send_to(ada.client, cart.entity, ring, NULL, 0), FORBIDDEN, "Ring");
    REFUSED(worldmesh_send_to(ada.client, cart.entity, FIND(&ada, INPUTS, "Reins"), &reins, 8), FORBIDDEN, "Reins");

    OK(worldmesh_predict(ada.client, kind, FIND(&ada, COMPONENTS, "Motion"), sizeof(Motion),
                         FIND(&ada, INPUTS, "Reins"), sizeof reins, drive, NULL));
    OK(worldmesh_send_to(ada.client, cart.entity, FIND(&ada, RPCS, "Board"), NULL, 0));
    UNTIL(&ada, pose_of(&ada, WORLDMESH_VIEW_NEWEST, cart.entity).flags == WORLDMESH_POSE_FLAG_CONTROLLED);
    for (int count = 0; count < 20; count++) steer(&ada, cart.entity, "Reins", &reins, sizeof reins);
    at = pose_of(&ada, WORLDMESH_VIEW_PREDICTED, cart.entity);
    CHECK(fabs(hypot(at.x - cart.x, at.z - cart.z) - 6) < 0.05);

    const WorldmeshEntity *bell;
    OK(worldmesh_send_to(ada.client, cart.entity, ring, NULL, 0));
    UNTIL(&ada, bell = heard(&ada, "Bell", sizeof *bell));
    at = pose_of(&ada, WORLDMESH_VIEW_NEWEST, cart.entity);
    CHECK(*bell == cart.entity && hypot(at.x - cart.x, at.z - cart.z) > 3);
    leave(&ada);
}

// Longer than both QUIC and a zone would wait for a client that was silent.
static void long_frame(void) {
    Player playing = join("long frame"), unpolled = start("never polled", 0);
    predict(&playing, step, NULL);
    walk(&playing, 10);
    pause_ms(12000);
    walk(&playing, 20);
    UNTIL(&unpolled, PLAYING(&unpolled));
    CHECK(playing.report.resumes == 0 && playing.report.corrections == 0);
    leave(&playing);
    leave(&unpolled);
}

// The gateway that it is on is stopped once it has said that it is playing.
static void resume(void) {
    Player ada = join("resume");
    predict(&ada, step, NULL);
    walk(&ada, 10);
    fprintf(stderr, "playing as %llu\n", (unsigned long long)ada.report.avatar);
    UNTIL(&ada, ada.report.state == WORLDMESH_STATE_RESUMING);
    ask(&ada, 7);
    UNTIL(&ada, PLAYING(&ada) && asking(&ada) == 7);
    walk(&ada, 20);
    CHECK(ada.report.resumes >= 1 && ada.report.applied == 11 + 1 + 21 && ada.report.corrections == 0);
    leave(&ada);
}

// The gateway checks tokens. The environment has its authority, a stale token and a good one.
static void tokens(void) {
    WorldmeshOptions options = {gateways, NULL, 0, 0, getenv("STALE"), getenv("AUTHORITY")};
    Player late = {0}, ada = {0}, wary = {0};
    OK(worldmesh_connect(&options, sizeof options, &late.client));
    UNTIL(&late, CLOSED(&late));
    CHECK(late.report.end == WORLDMESH_END_EXPIRED);

    options.token = getenv("GOOD");
    OK(worldmesh_connect(&options, sizeof options, &ada.client));
    UNTIL(&ada, PLAYING(&ada));
    CHECK(worldmesh_set_token(ada.client, "") == WORLDMESH_STATUS_ARGUMENT);
    OK(worldmesh_set_token(ada.client, options.token));
    leave(&ada);

    options.authority = getenv("STRANGER");
    OK(worldmesh_connect(&options, sizeof options, &wary.client));
    UNTIL(&wary, CLOSED(&wary));
    CHECK(wary.report.end == WORLDMESH_END_REFUSED && strstr(wary.report.reason, "certificate"));
    OK(worldmesh_free(late.client));
    OK(worldmesh_free(wary.client));
}

int main(int argc, char **argv) {
    const Scenario scenarios[] = {
        {"loading", loading}, {"prediction", prediction}, {"correction", correction}, {"talk", talk},
        {"changes", changes}, {"carts", carts},           {"long_frame", long_frame}, {"resume", resume},
        {"tokens", tokens},   {NULL, NULL},
    };
    return run(scenarios, argc, argv);
}
