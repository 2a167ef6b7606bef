#![no_main]

use worldmesh_fuzz::recordings::TARGET;

libfuzzer_sys::fuzz_target!(init: TARGET.write_seeds(), |bytes: &[u8]| {
    (TARGET.run)(bytes);
});
