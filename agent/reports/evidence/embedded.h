/* Files that are built into the binary. Each ends in a NUL. */
#pragma once

extern const char embedded_controls[], embedded_style[];
