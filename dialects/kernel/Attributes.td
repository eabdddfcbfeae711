// All attributes, for the dialect's one parser.

include "dialects/kernel/Ops.td"
include "dialects/kernel/Schedule.td"
