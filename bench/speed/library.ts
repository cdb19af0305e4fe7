import { loadLibrary } from "../../test/support/test-environment.ts";

/** The bundled library. The source can't start a lane, because the supervisor runs from the bundle. */
export const squadsLibrary: typeof import("../../src/index.ts") = loadLibrary();
