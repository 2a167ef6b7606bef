//! Movement recordings. Every entity of one that is accepted has a position, within its bounds, for all of its span.

use super::Target;
use flate2::{Compression, read::GzEncoder};
use std::io::Read;
use worldmesh_bench::Recording;

pub const TARGET: Target = Target { run, seeds };

fn run(input: &[u8]) -> bool {
    let recording = match Recording::parse(input, 30, None).and_then(|recording| recording.tiled(2)) {
        Ok(recording) => recording,
        Err(error) => {
            assert_eq!(error.to_string().lines().count(), 1, "{error}");
            return false;
        }
    };
    let (low, high) = recording.bounds();
    for track in 0..recording.tracks() {
        let span = recording.span(track);
        assert!(span.end <= recording.ticks() && recording.position(track, span.end).is_none());
        for tick in [span.start, span.start.midpoint(span.end), span.end - 1] {
            let at = recording.position(track, tick).unwrap();
            assert!((0..3).all(|axis| (low[axis] - 1e-6..=high[axis] + 1e-6).contains(&at[axis])), "{at:?}");
        }
    }
    true
}

fn seeds() -> Vec<Vec<u8>> {
    let plain = "t,id,x,y,z\n0.00,1,-5.50,0,3.00\n0.04,1,-5.44,0,3.01\n0.04,ball,12.00,0.4,7.25\n1.5,ball,-40,0,1e3\n";
    let mut gzipped = Vec::new();
    GzEncoder::new(plain.as_bytes(), Compression::fast()).read_to_end(&mut gzipped).unwrap();
    let saved = [
        plain,
        "\u{feff}sep=;\r\nMatch 3\r\n\r\nTime (ms);Entity;pos_x [cm];pos_z [cm];note\r\n\
         1700000000040;\"a;b\";1.234,5;0,5;\"say \"\"hi\"\"\"\r\n1700000000000;\"a;b\";1 234,5;-2;\r\n",
        "# t\tid\tx_ft\tz_ft\n// a comment\n0\t7\t1'234.5\t2\n0.5\t7\t1,234.5\t3\n",
        "t id x z\r  0  a  1.5  2\r  1  a  1.5  3\r",
        "t|id|x|z\n0|é|1|2\n",
        "# id t x/m y/m z/m\n1\t0\t2\t0\t3\n",
    ];
    let utf16 = "\u{feff}t,id,x,z\r\n0,世界,1,2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    saved.into_iter().map(Vec::from).chain([utf16, gzipped]).collect()
}
