// Joins Frontier and walks 6 m. It exits with 0 only if the server says that the avatar has moved.
//
//     walk HOST:PORT

#define _POSIX_C_SOURCE 200809L

#include "frontier.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 30 };

static WorldmeshClient client;

static void quit(const char *why) {
    fprintf(stderr, "error: %s\n", why);
    worldmesh_free(client);
    exit(1);
}

static WorldmeshStatus check(WorldmeshStatus status) {
    if (status < 0) quit(worldmesh_last_error());
    return status;
}

static WorldmeshItem find(WorldmeshItem parent, const char *name) {
    WorldmeshItem item;
    check(worldmesh_find(client, parent, name, &item));
    return item;
}

// An engine would have its own loop, and its own clock.
static WorldmeshReport next_frame(void) {
    struct timespec now, frame = {0, 16 * 1000 * 1000};
    WorldmeshReport report;
    nanosleep(&frame, NULL);
    clock_gettime(CLOCK_MONOTONIC, &now);
    check(worldmesh_poll(client, (double)now.tv_sec + (double)now.tv_nsec / 1e9));
    check(worldmesh_report(client, &report, sizeof report));
    if (report.state == WORLDMESH_STATE_CLOSED && report.end != WORLDMESH_END_LEFT) quit(report.reason);
    return report;
}

static WorldmeshPose pose_on_server(WorldmeshEntity entity) {
    WorldmeshPose pose;
    if (check(worldmesh_pose(client, WORLDMESH_VIEW_NEWEST, entity, &pose, sizeof pose)) != WORLDMESH_STATUS_OK) {
        quit("the avatar is not in view");
    }
    return pose;
}

int main(int argc, char **argv) {
    if (argc != 2) quit("usage: walk HOST:PORT");
    if (worldmesh_version() < WORLDMESH_VERSION) quit("the library is too old");
    WorldmeshOptions options = {
        .gateways = argv[1],
        .account = "walker",
        .flags = WORLDMESH_OPTION_FLAG_INSECURE | WORLDMESH_OPTION_FLAG_LOADING,
    };
    check(worldmesh_connect(&options, sizeof options, &client));
    while (next_frame().state != WORLDMESH_STATE_LOADING) {}

    // The schema is known, and the avatar is not yet in the world. This is the time to load a level.
    WorldmeshItem controls = find(WORLDMESH_GROUP_INPUTS, "Controls");
    WorldmeshItem notice = find(WORLDMESH_GROUP_EVENTS, "Notice");
    check(worldmesh_predict(client, find(WORLDMESH_GROUP_KINDS, "Player"), find(WORLDMESH_GROUP_COMPONENTS, "Motion"),
                            sizeof(Motion), controls, sizeof(Controls), step, NULL));
    check(worldmesh_loaded(client));
    WorldmeshReport report;
    while ((report = next_frame()).state != WORLDMESH_STATE_PLAYING) {}

    WorldmeshPose from = pose_on_server(report.avatar);
    for (int left = STEPS; left >= 0 || report.unapplied > 0; report = next_frame()) {
        uint32_t due;
        check(worldmesh_inputs_due(client, &due));
        for (; due > 0 && left >= 0; due--) {
            // The last input stands still, or others would see it drawn a few steps too far.
            Controls inwards = {.heading = atan2(-from.z, -from.x), .pace = left > 0};
            if (check(worldmesh_send(client, controls, &inwards, sizeof inwards)) == WORLDMESH_STATUS_OK) left--;
        }
        check(worldmesh_flush(client));

        WorldmeshEvent event;
        while (check(worldmesh_next_event(client, &event, sizeof event)) == WORLDMESH_STATUS_OK) {
            const WORLDMESH_BYTES(120) *text = event.value;
            if (event.item == notice && event.size == sizeof *text) printf("%.*s\n", (int)text->length, text->bytes);
        }
    }

    WorldmeshPose to = pose_on_server(report.avatar);
    double moved_m = hypot(to.x - from.x, to.z - from.z);
    printf("moved %.2f m among %u entities, with %u corrections\n", moved_m, (unsigned)report.entities,
           (unsigned)report.corrections);
    if (moved_m < 5) quit("the avatar has not moved far enough");

    check(worldmesh_leave(client));
    while (next_frame().state != WORLDMESH_STATE_CLOSED) {}
    check(worldmesh_free(client));
    return 0;
}
