/* The short names of a Kubernetes cluster's Services, which a pod's resolver completes. */
#pragma once

#include "policy/policy.h"

/* The domain of the pod's own Services, such as default.svc.cluster.local. */
#define POD_DOMAIN "POD_DOMAIN"

/* Given that variable's value, has each network rule for "db" or "db.prod.svc" cover the whole
 * name. */
int cluster_names_complete(struct policy *policy, const char *domain, struct error *err);
