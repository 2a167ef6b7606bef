#![no_main]

use worldmesh_fuzz::recordings::TARGET;

libfuzzer_sys::fuzz_target!(init: TARGET.sow(), |bytes: &[u8]| {
    (TARGET.run)(bytes);
});
