// The same library against another game, where everything moves. cli/tests/cli/c_library.rs runs these.

#include "player.h"

enum { ROOM = 4096 };

static WorldmeshPose poses[ROOM];

static uint32_t shown(Player *player) {
    uint32_t count;
    OK(worldmesh_poses(player->client, WORLDMESH_VIEW_SHOWN, poses, sizeof *poses, ROOM, &count));
    return count;
}

static int is_between_centimetres(double metres) {
    return fabs(metres * 100 - round(metres * 100)) > 0.01;
}

static WorldmeshPose *rock_between_samples(Player *player) {
    WorldmeshItem rock = FIND(player, KINDS, "Asteroid");
    for (WorldmeshPose *pose = poses, *end = poses + shown(player); pose < end; pose++) {
        WorldmeshPose newest;
        if (worldmesh_pose(player->client, WORLDMESH_VIEW_NEWEST, pose->entity, &newest, sizeof newest) != 0) continue;
        CHECK(pose->kind != rock || !is_between_centimetres(newest.x));
        if (pose->kind == rock && is_between_centimetres(pose->x)) return pose;
    }
    return NULL;
}

static void interpolation(void) {
    Player ada = join("interpolation");
    WorldmeshPose *pose;
    UNTIL(&ada, pose = rock_between_samples(&ada));
    CHECK(ada.report.shown_tick <= (double)ada.report.tick && ada.report.delay_s > 0);
    struct {
        double position[3], rotation[4], velocity[3], spin[4];
        uint64_t jumps;
    } drift;
    OK(READ(&ada, SHOWN, pose->entity, "Drift", &drift));
    CHECK(drift.position[0] == pose->x && drift.position[1] == pose->y && drift.position[2] == pose->z);
    double same = drift.rotation[0] * pose->qx + drift.rotation[1] * pose->qy + drift.rotation[2] * pose->qz +
                  drift.rotation[3] * pose->qw;
    CHECK(fabs(same - 1) < 1e-3 && drift.velocity[0] == 0 && drift.spin[3] == 0);

    // An array that is too short is filled, and no more.
    uint32_t count, all = shown(&ada);
    WorldmeshEntity first = poses[0].entity;
    memset(poses, 0, sizeof poses);
    REFUSED(worldmesh_poses(ada.client, WORLDMESH_VIEW_SHOWN, poses, sizeof *poses, 1, &count), TOO_SMALL,
            "room for 1");
    CHECK(count == all && poses[0].entity == first && poses[1].entity == 0);
    leave(&ada);
}

// Keeps a count from the notices alone, which must always be the scene's. Returns once a bullet has had all three.
static void lives(void) {
    Player ada = join("lives");
    WorldmeshItem kind = FIND(&ada, KINDS, "Bullet");
    WorldmeshEntity bullet = 0;
    struct {
        double turn[3];
        uint64_t thrust, fire;
    } stick = {{0.5, 0, 0}, 0, 1};
    for (uint32_t visible = 0, was_hidden = 0, is_gone = 0; !is_gone;) {
        WorldmeshNotice notice;
        steer(&ada, ada.report.avatar, "Stick", &stick, sizeof stick);
        while (worldmesh_next_notice(ada.client, &notice, sizeof notice) == WORLDMESH_STATUS_OK) {
            visible += notice.type == WORLDMESH_NOTICE_TYPE_SPAWN || notice.type == WORLDMESH_NOTICE_TYPE_SHOW;
            visible -= notice.type == WORLDMESH_NOTICE_TYPE_HIDE;
            if (!bullet && notice.kind == kind) {
                CHECK(notice.type == WORLDMESH_NOTICE_TYPE_SPAWN);
                bullet = notice.entity;
            }
            was_hidden |= notice.entity == bullet && notice.type == WORLDMESH_NOTICE_TYPE_HIDE;
            is_gone |= notice.entity == bullet && notice.type == WORLDMESH_NOTICE_TYPE_DESPAWN;
        }
        CHECK(visible == shown(&ada) && was_hidden >= is_gone);
    }
    CHECK(worldmesh_pose(ada.client, WORLDMESH_VIEW_SHOWN, bullet, poses, sizeof *poses) == WORLDMESH_STATUS_ABSENT);
    leave(&ada);
}

int main(int argc, char **argv) {
    const Scenario scenarios[] = {{"interpolation", interpolation}, {"lives", lives}, {NULL, NULL}};
    return run(scenarios, argc, argv);
}
