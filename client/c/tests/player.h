// What the scenarios share: checks, and a player that an engine's loop drives. A scenario waits for conditions, and
// whoever runs it decides when to give up.

#define _POSIX_C_SOURCE 200809L

#include "worldmesh.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) CHECK((call) == WORLDMESH_STATUS_OK)
#define REFUSED(call, status, words) \
    CHECK((call) == WORLDMESH_STATUS_##status && strstr(worldmesh_last_error(), words))
// Runs frames until the condition holds. The log says what a scenario that hangs was waiting for.
#define UNTIL(player, condition) \
    for (fprintf(stderr, "line %d: until %s\n", __LINE__, #condition); frame(player), !(condition);)
#define PLAYING(player) ((player)->report.state == WORLDMESH_STATE_PLAYING)
#define CLOSED(player) ((player)->report.state == WORLDMESH_STATE_CLOSED)
#define SAYS(text, words) ((text).length == strlen(words) && memcmp((text).bytes, words, strlen(words)) == 0)
#define FIND(player, group, path) find(player, WORLDMESH_GROUP_##group, path)
#define READ(player, view, entity, component, value) \
    worldmesh_read((player)->client, WORLDMESH_VIEW_##view, entity, FIND(player, COMPONENTS, component), value, \
                   sizeof *(value))

typedef struct {
    WorldmeshClient client;
    WorldmeshReport report;
} Player;

typedef struct {
    const char *name;
    void (*run)(void);
} Scenario;

static const char *gateways;

static inline void fail(int line, const char *condition) {
    fprintf(stderr, "line %d: not so that %s; the last error was: %s\n", line, condition, worldmesh_last_error());
    exit(1);
}

static inline void pause_ms(long ms) {
    struct timespec time = {ms / 1000, ms % 1000 * 1000 * 1000};
    nanosleep(&time, NULL);
}

static inline void frame(Player *player) {
    struct timespec now;
    if (CLOSED(player)) fail(__LINE__, player->report.reason);
    pause_ms(16);
    clock_gettime(CLOCK_MONOTONIC, &now);
    OK(worldmesh_poll(player->client, (double)now.tv_sec + (double)now.tv_nsec / 1e9));
    OK(worldmesh_report(player->client, &player->report, sizeof player->report));
}

static inline Player start(const char *account, uint32_t flags) {
    WorldmeshOptions options = {gateways, account, WORLDMESH_OPTION_FLAG_INSECURE | flags, 0, NULL, NULL};
    Player player = {0};
    OK(worldmesh_connect(&options, sizeof options, &player.client));
    return player;
}

static inline Player join(const char *account) {
    Player player = start(account, 0);
    UNTIL(&player, PLAYING(&player));
    return player;
}

static inline void leave(Player *player) {
    OK(worldmesh_leave(player->client));
    UNTIL(player, CLOSED(player));
    CHECK(player->report.end == WORLDMESH_END_LEFT && player->report.unapplied == 0);
    OK(worldmesh_free(player->client));
}

static inline WorldmeshItem find(Player *player, WorldmeshItem parent, const char *path) {
    WorldmeshItem item;
    OK(worldmesh_find(player->client, parent, path, &item));
    return item;
}

static inline WorldmeshItemInfo describe(Player *player, WorldmeshItem item) {
    WorldmeshItemInfo info;
    OK(worldmesh_describe(player->client, item, &info, sizeof info));
    return info;
}

static inline WorldmeshPose pose_of(Player *player, uint32_t view, WorldmeshEntity entity) {
    WorldmeshPose pose;
    OK(worldmesh_pose(player->client, view, entity, &pose, sizeof pose));
    return pose;
}

// Sends one input to an entity, in the frame in which it is due.
static inline void steer(Player *player, WorldmeshEntity entity, const char *input, const void *value, uint32_t size) {
    for (WorldmeshStatus status = WORLDMESH_STATUS_BEHIND; status != WORLDMESH_STATUS_OK;) {
        uint32_t due;
        frame(player);
        OK(worldmesh_inputs_due(player->client, &due));
        if (due > 0) status = worldmesh_send_to(player->client, entity, FIND(player, INPUTS, input), value, size);
        CHECK(status >= 0);
    }
    OK(worldmesh_flush(player->client));
}

// The next waiting event of this name, if there is one. Others before it are dropped.
static inline const void *heard(Player *player, const char *name, uint32_t size) {
    WorldmeshEvent event;
    while (worldmesh_next_event(player->client, &event, sizeof event) == WORLDMESH_STATUS_OK) {
        if (event.item != FIND(player, EVENTS, name)) continue;
        CHECK(event.size == size);
        return event.value;
    }
    return NULL;
}

// The program's arguments are the gateways and a scenario's name.
static inline int run(const Scenario *scenarios, int argc, char **argv) {
    CHECK(argc == 3);
    gateways = argv[1];
    while (scenarios->name && strcmp(scenarios->name, argv[2]) != 0) scenarios++;
    CHECK(scenarios->name);
    scenarios->run();
    return 0;
}
