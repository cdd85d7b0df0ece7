/*
 * Numerics version, size, group, and the hash of every output of the group's default cases.
 *
 * If a change to the product alters a hash, raise GRED_NUMERICS_VERSION. If only the cases changed,
 * the version stays. Either way, a run that fails here prints the new lines.
 */
{1, "small", "random", 0xdc5128d8049e96b0},
{1, "small", "strategies", 0xef2cdc595dbfe0a1},
{1, "small", "order", 0x4465d46bcc41e5be},
{1, "small", "invariance", 0xd65160fe28ad00b8},
{1, "small", "states", 0x8b560cb789086da0},
{1, "small", "examples", 0x4f48eedd97f88914},
{1, "small", "numeric", 0x4e8ceee81c81cab8},
{1, "small", "widths", 0x9355773c6dbc99da},
{1, "small", "accuracy", 0x7b18e80b84e2098f},
{1, "normal", "random", 0xdd722ec36d17a964},
{1, "normal", "strategies", 0xb80ae2e457c5c382},
{1, "normal", "order", 0x8cca84924f27c64e},
{1, "normal", "invariance", 0xaf92d201f2b3eaf0},
{1, "normal", "states", 0x1c7ec23c9f10dcd1},
{1, "normal", "examples", 0xe15cb80d61705fb4},
{1, "normal", "numeric", 0xc07b916b14598f87},
{1, "normal", "widths", 0x53747e5ebd6ae6b1},
{1, "normal", "accuracy", 0x29898f96e7440e43},
