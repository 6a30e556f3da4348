/* The choice of a node: the preferred one if it will do, else the best of a few drawn at random,
 * else any of the rest. It only reads, so the node may be full by the time it is charged. */
#ifndef SANDGATE_FLEET_CHOICE_H
#define SANDGATE_FLEET_CHOICE_H

#include "fleet/roster.h"

/* Why a node will not do. It may be short of both things at once. */
enum objection {
    OBJECTION_AVOIDED,
    OBJECTION_UNREAD,
    OBJECTION_SILENT,
    OBJECTION_DRAINING,
    OBJECTION_FORBIDDEN,
    OBJECTION_LABELS,
    OBJECTION_CPUS,
    OBJECTION_MEMORY,
    OBJECTION_COUNT
};

/* Part of a job. Zero it, and clear it when the job ends. */
struct choice {
    struct job *job;
    const struct place_request *request;
    step_fn *chosen;
    struct member *best;

    enum {
        TRY_PREFERRED,
        TRY_SAMPLE,
        TRY_ALL
    } stage;
    struct roster *roster;
    size_t position, stride, undrawn; /* a walk through the roster in random order */
    size_t rounds, suitable;
    size_t objections[OBJECTION_COUNT];

    struct probe {
        struct choice *choice;
        struct member *member;
    } probes[FLEET_SAMPLE_MAX];
    size_t unanswered;
};

/* Goes on with choice->best set, or ends the job. prefer may be empty. */
void choice_make(struct choice *choice, struct job *job, const struct place_request *request,
                 struct slice prefer, step_fn *chosen);
void choice_clear(struct choice *choice);

#endif
