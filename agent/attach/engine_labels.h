/*
 * Finds a container's name and image, and a pod's labels. What an engine does not tell a runtime
 * comes from its own records. These only describe the sandbox, and no verdict depends on them.
 */
#pragma once

#include "attach/oci.h"

/* Adds container=NAME and image=IMAGE, as far as they can be found. */
void engine_labels_find(const struct container *container, struct strings *labels);
/* Adds those two, namespace=NAME, pod=NAME, and the pod's own labels. */
void engine_labels_find_in_pod(const struct container *container, struct strings *labels);

/* From Docker's config.v2.json, and from the list of containers in Podman's storage. */
void engine_labels_of_docker(const json_t *config, struct strings *labels);
void engine_labels_of_podman(const json_t *list, const char *id, struct strings *labels);
/* From what `ctr containers info` prints of a pod's pause container. NULL stands for a failure. */
void engine_labels_of_pod(const json_t *info, struct strings *labels);
