/* Where root keeps its indexes of runs. They tell of the log, so no policy opens this either. */
#pragma once

#define INDEX_DIR "/var/lib/bailiff-index"
