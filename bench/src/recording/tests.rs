//! Recordings written out in full, and the positions or the message that each must give.

use std::fmt::Write as _;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Recording, UpAxis};

const CLEAN: &str = "t,id,x,y,z\n0,1,1.5,0,-2\n0.2,1,2.5,0,-2\n0.1,2,1000,0,4.25\n";

/// Each track's first tick and positions.
type Movement = Vec<(u64, Vec<[f64; 3]>)>;

fn parse(file: impl AsRef<[u8]>) -> Recording {
    let file = file.as_ref();
    Recording::parse(file, 10, None)
        .unwrap_or_else(|error| panic!("{error} in {:?}", String::from_utf8_lossy(file)))
}

fn rows(rows: &str) -> Recording {
    parse(format!("t,id,x,z\n{rows}"))
}

fn movement(recording: &Recording) -> Movement {
    let positions =
        |track| recording.span(track).map(|tick| recording.position(track, tick).unwrap()).collect();
    (0..recording.tracks()).map(|track| (recording.span(track).start, positions(track))).collect()
}

/// The first track's x at each of its ticks.
fn xs(text: &str) -> Vec<f64> {
    movement(&rows(text))[0].1.iter().map(|position| position[0]).collect()
}

#[track_caller]
fn assert_reads_as_clean(file: impl AsRef<[u8]>) {
    let clean =
        [(0, vec![[1.5, 0.0, -2.0], [2.0, 0.0, -2.0], [2.5, 0.0, -2.0]]), (1, vec![[1000.0, 0.0, 4.25]])];
    assert_eq!(movement(&parse(&file)), clean, "{:?}", String::from_utf8_lossy(file.as_ref()));
}

#[track_caller]
fn assert_says(result: anyhow::Result<Recording>, expected: &str) {
    let message = result.expect_err(expected).to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    assert!(!message.contains(char::is_control) && message.len() < 500, "{message:?}");
}

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, expected: &str) {
    assert_says(Recording::parse(file.as_ref(), 10, None), expected);
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// `count` ids that each last for `seconds`.
fn crowd(count: u32, seconds: u32) -> String {
    (0..count).fold("t,id,x,z\n".to_owned(), |mut file, id| {
        writeln!(file, "0,{id},0,0\n{seconds},{id},0,0").unwrap();
        file
    })
}

#[test]
fn a_recording_reports_its_extent() {
    fn shareable(_: &(impl Send + Sync + std::fmt::Debug)) {}
    let recording = parse(CLEAN);
    shareable(&recording);
    assert_eq!((recording.tick_rate(), recording.ticks()), (10, 3));
    assert_eq!((recording.tracks(), recording.entity_ticks()), (2, 4));
    assert_eq!(recording.bounds(), ([1.5, 0.0, -2.0], [1000.0, 0.0, 4.25]));
    for (track, tick) in [(1, 0), (1, 2), (0, u64::MAX), (2, 0)] {
        assert_eq!(recording.position(track, tick), None);
    }
}

#[test]
fn every_axis_is_interpolated_between_rows() {
    let recording = parse("t,id,x,y,z\n0,a,0,4,8\n0.4,a,1,2,12\n");
    assert_eq!(recording.position(0, 1), Some([0.25, 3.5, 9.0]));
}

#[test]
fn a_gap_above_half_a_second_holds_the_earlier_position() {
    assert_eq!(xs("0,a,0,0\n0.5,a,5,0"), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_eq!(xs("0,a,0,0\n0.6,a,6,0"), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 6.0]);
}

#[test]
fn only_a_step_both_long_and_fast_jumps() {
    assert_eq!(xs("0,a,0,0\n0.2,a,13,0"), [0.0, 0.0, 13.0]);
    assert_eq!(xs("0,a,0,0\n0.2,a,12,0"), [0.0, 6.0, 12.0]);
    assert_eq!(xs("0,a,0,0\n0.09,a,0,0\n0.11,a,2,0"), [0.0, 1.0]);
    assert_eq!(xs("0,a,0,0\n0.09,a,0,0\n0.11,a,2,0.1"), [0.0, 0.0]);
}

#[test]
fn a_track_covers_the_ticks_between_its_first_and_last_rows() {
    assert_eq!(rows("0,a,0,0\n0.11,b,0,0\n0.49,b,0,0").span(1), 2..5);
}

#[test]
fn a_track_between_two_ticks_gets_the_nearest() {
    let recording = rows("0,a,0,0\n0.11,b,1,0\n0.13,b,2,0\n0.27,c,3,0\n0.28,c,4,0");
    assert_eq!(movement(&recording)[1..], [(1, vec![[1.0, 0.0, 0.0]]), (3, vec![[4.0, 0.0, 0.0]])]);
    assert_eq!(recording.ticks(), 4);
}

#[test]
fn rounded_times_still_land_on_their_ticks() {
    for origin in [0.0, -7.3, 1_700_000_000.123] {
        for places in [6, 9] {
            let mut file = "t,id,x,z\n".to_owned();
            for tick in 0..60 {
                for id in [tick, tick + 1] {
                    writeln!(file, "{:.places$},{id},{tick},0", origin + f64::from(tick) / 30.0).unwrap();
                }
            }
            let recording = Recording::parse(file.as_bytes(), 30, None).unwrap();
            for id in 1..60 {
                assert_eq!(recording.span(id), u64::from(id - 1)..u64::from(id + 1));
                assert_eq!(recording.position(id, id.into()), Some([id.into(), 0.0, 0.0]));
            }
        }
    }
}

#[test]
fn tracks_are_numbered_by_first_tick_then_id_whatever_the_row_order() {
    let mut lines = ["0,9,0,0", "0,10,1,0", "0,bob,2,0", "0.1,1,3,0"];
    for _ in 0..lines.len() {
        lines.rotate_left(1);
        let order: Vec<_> = movement(&rows(&lines.join("\n"))).iter().map(|track| track.1[0][0]).collect();
        assert_eq!(order, [0.0, 1.0, 2.0, 3.0]);
    }
}

#[test]
fn copies_fill_a_near_square_grid() {
    let recording = rows("0,a,1,1\n0.1,b,4,2").tiled(5).unwrap();
    let corners = [[1.0, 1.0], [6.0, 1.0], [11.0, 1.0], [1.0, 4.0], [6.0, 4.0]];
    assert_eq!(movement(&recording)[..5], corners.map(|[x, z]| (0, vec![[x, 0.0, z]])));
    assert_eq!((recording.span(4), recording.span(5)), (0..1, 1..2));
    assert_eq!((recording.tracks(), recording.entity_ticks(), recording.ticks()), (10, 10, 2));
    assert_eq!(recording.bounds(), ([1.0, 0.0, 1.0], [14.0, 0.0, 5.0]));
}

#[test]
fn one_copy_changes_nothing_and_copies_can_be_copied() {
    assert_eq!(movement(&parse(CLEAN).tiled(1).unwrap()), movement(&parse(CLEAN)));
    let twice = rows("0,a,0,0").tiled(2).unwrap().tiled(2).unwrap();
    assert_eq!(movement(&twice), [0.0, 2.0, 4.0, 6.0].map(|x| (0, vec![[x, 0.0, 0.0]])));
}

#[test]
fn tiling_past_a_limit_is_refused() {
    assert_says(parse(CLEAN).tiled(0), "at least 1");
    assert_says(parse(CLEAN).tiled(u32::MAX), "at most 500000");
    assert_says(parse(crowd(1, 86_400)).tiled(20_000), "at most 11574");
    assert_says(rows("0,a,0,0\n0,b,6e6,0").tiled(2), "10000 km");
}

#[test]
fn compression_encoding_and_line_ends_make_no_difference() {
    assert_reads_as_clean(CLEAN);
    assert_reads_as_clean(gzip(CLEAN));
    assert_reads_as_clean([gzip(&CLEAN[..15]), gzip(&CLEAN[15..])].concat());
    assert_reads_as_clean([b"Caf\xe9\n", CLEAN.as_bytes(), b"\x1a"].concat());
    for mark in ["", "\u{feff}"] {
        for end in ["\n", "\r\n", "\r"] {
            let file = format!("{mark}{}", CLEAN.trim_end().replace('\n', end));
            assert_reads_as_clean(&file);
            for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
                let encode = |text: &str| text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
                if mark.is_empty() {
                    assert_refused(encode(&file), "UTF-16 with no byte order mark");
                    continue;
                }
                assert_reads_as_clean(encode(&file));
                assert_refused(encode(&format!("{file}{end}{end}?")), "line 6: ");
            }
            assert_refused(format!("{file}{end}{end}?"), "line 6: ");
        }
    }
}

#[test]
fn separators_quotes_and_padding_make_no_difference() {
    for separator in [";", "\t", "|", "   ", " , "] {
        assert_reads_as_clean(CLEAN.replace(',', separator));
    }
    for separator in [",", ";", "\t"] {
        let between = format!("\"{separator}\"");
        let quoted: String =
            CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', &between))).collect();
        assert_reads_as_clean(&quoted);
        assert_reads_as_clean(quoted.replace('.', ","));
        assert_reads_as_clean(quoted.replace(separator, &format!(" {separator} ")));
    }
    assert_reads_as_clean(format!("sep=:\n{}", CLEAN.replace(',', ":")));
    assert_reads_as_clean(CLEAN.replace('\n', ",,\n"));
}

#[test]
fn numbers_are_read_as_their_locale_writes_them() {
    let german = CLEAN.replace(',', ";").replace('.', ",");
    for thousand in ["1000", "1.000,0", "1 000", "1\u{202f}000,00", "1'000", "1,0E+03", "+1000"] {
        assert_reads_as_clean(german.replace("1000", thousand).replace('-', "−"));
    }
    assert_reads_as_clean(CLEAN.replace("1000", "\"1,000.0\""));
    assert_eq!(parse("t;id;x;z\n0;a;1,234;0").position(0, 0), Some([1.234, 0.0, 0.0]));
    assert_eq!(xs("0,a,\"1,234,567\",0"), [1_234_567.0]);
}

#[test]
fn a_mark_that_may_separate_thousands_is_refused() {
    assert_refused(CLEAN.replace("1000", "\"1,000\""), "line 4: the mark in \"1,000\"");
    assert_refused("t;id;x;z\n0;a;1.234;0\n0,5;a;1;0", "line 2: the mark in \"1.234\"");
    assert_refused("t;id;x;z\n0;a;1.234;0", "line 2: the mark in \"1.234\"");
    assert_refused("t\tid\tx\tz\n0\ta\t1,234\t0", "line 2: the mark in \"1,234\"");
}

#[test]
fn titles_comments_and_blank_lines_are_skipped() {
    for above in ["Run 3, \"fast\n\n", "# t, id, z, x\n", "Positions by t id x z\n", "time,12:00\n,,,,\n"] {
        assert_reads_as_clean(format!("{above}{CLEAN}"));
    }
    assert_reads_as_clean(CLEAN.replace('\n', "\n\n ,,\n# 5\" off\n// note\n\"# a, b\",,\n#0.1,1,9,9,9\n"));
    assert_reads_as_clean(format!("# {CLEAN}"));
    assert_reads_as_clean(format!("```csv\n{CLEAN}```\n"));
}

#[test]
fn columns_are_found_by_name() {
    for header in ["T,ID,X,Y,Z", "Time (s),Entity ID,pos_x [m],PosY,z/m", "timestamp,track_id,x,y,z,x speed"]
    {
        assert_reads_as_clean(CLEAN.replace("t,id,x,y,z", header));
    }
    assert_reads_as_clean(
        "#,z,note,id,x,t\n1,-2,\"a,\n\nb\",1,1.5,0\n2,-2,,1,2.5,0.2\n3,4.25,5\",2,1000,0.1",
    );
}

#[test]
fn units_are_converted() {
    assert_reads_as_clean("t_ms,id,x (cm),z in mm\n0,1,150,-2000\n200,1,250,-2000\n100,2,100000,4250");
    assert_reads_as_clean("t (ms) id x (m) z (m)\n0 1 1.5 -2\n200 1 2.5 -2\n100 2 1000 4.25");
    assert_eq!(parse("t,id,x (ft),z (km)\n0,a,10,2").position(0, 0), Some([3.048, 0.0, 2000.0]));
}

#[test]
fn repeats_and_the_origin_of_time_make_no_difference() {
    assert_reads_as_clean(format!("{CLEAN}\u{feff}{CLEAN}"));
    for (title, [a, b, c]) in [
        ("t", ["1700000000.95", "1700000001.05", "1700000001.15"]),
        ("t", ["-1.1", "-1", "-.9"]),
        ("t (ns)", ["1700000000000000001", "1700000000100000001", "1700000000200000001"]),
    ] {
        assert_reads_as_clean(format!("{title},id,x,z\n{c},ann,2.5,-2\n{b},bob,1000,4.25\n{a},ann,1.5,-2"));
    }
}

#[test]
fn a_spreadsheets_habits_make_no_difference_all_at_once() {
    let file = "\u{feff}Lauf 3, Halle;;;;\r\n;;;;\r\nZ;\"Notiz\";ID;X;T\r\n\
                4,25;\"a;b\";\"Zoë\";1.000,00;3600,1\r\n\r\n-2;;Ann;2,5;3600,2\r\n-2,0;;Ann;1,5;3600\r\n;;;;\r\n";
    assert_reads_as_clean(file);
    assert_refused(file.replace("2,5", "2,5 m"), "line 6: x is \"2,5 m\"");
}

#[test]
fn a_bad_header_is_refused_with_its_cause() {
    for (header, expected) in [
        ("t,id,x,y", "line 1: the header \"t,id,x,y\" has no column z"),
        ("frame,who,x,y,z", "has no column t or id"),
        ("0,1,2,3,4", "line 1: \"0,1,2,3,4\" is not a header"),
        ("t,id,x,X,z", "columns \"x\" and \"X\" could both be x"),
        ("t (frames),id,x,y,z", "column \"t (frames)\" is not t in a known unit"),
        ("t,id,x,y (furlongs),z", "column \"y (furlongs)\""),
        ("t,id,x (%),y,z", "column \"x (%)\""),
        ("t,id,x (cm),y,z", "column \"x (cm)\" has a unit but \"y\" has none"),
    ] {
        assert_refused(CLEAN.replace("t,id,x,y,z", header), expected);
    }
}

#[test]
fn a_bad_row_is_refused_with_its_line_and_value() {
    for (row, expected) in [
        ("1,1,NaN,0,0", "x is \"NaN\", which is not a finite number"),
        ("inf,1,0,0,0", "t is \"inf\""),
        ("1,1,0,0,1e999", "z is \"1e999\""),
        ("1,1,1 2,0,0", "x is \"1 2\""),
        ("1,1,-,0,0", "x is \"-\""),
        ("1,1,.,0,0", "x is \".\""),
        ("#N/A,1,0,0,0", "t is \"#N/A\""),
        ("#DIV/0!,1,0,0,0", "t is \"#DIV/0!\""),
        ("12:00:01,1,0,0,0", "t is \"12:00:01\", which is a date or a clock time"),
        ("1,1,0,-10000001,0", "y is \"-10000001\", more than 10000 km"),
        ("1,1,0,,0", "y is missing"),
        ("1,,0,0,0", "id is missing"),
        ("1,1,0,0", "z is missing"),
        ("1,1,0,5,0,0", "the row has 6 cells but the header has 5"),
        ("0.20,1,2.6,0,-2", "id \"1\" has a different position for the same time on line 3"),
        ("86400.1,1,0,0,0", "t is \"86400.1\", more than 24 hours from the time on line 2"),
        ("1700000000000,1,0,0,0", "t is \"1700000000000\", too large for seconds"),
        ("0.3,Total,1004,0,0.25", "the only row of id \"Total\" looks like a summary"),
        ("1,1,0,0,\"0", "a quote opens here"),
    ] {
        assert_refused(format!("{CLEAN}{row}\n"), &format!("line 5: {expected}"));
    }
}

#[test]
fn rows_never_vanish_into_quotes_or_comments() {
    assert_refused("t,id,x,z,note\n0,a,0,0,\"\n1,a,0,0,\n2,a,0,0,\"\n", "line 2: a quote opens here");
    assert_refused("t,id,x,z,note\n0,a,0,0,\"\nb\"c\"\n1,a,0,0,\n", "line 2: a quote opens here");
    assert_refused("id,t,x,z\n#7,0,0,0\n8,0,0,0\n", "line 2: \"#7,0,0,0\" could be a comment or a row");
    assert_eq!(parse("id,t,x,z\n\"#7\",0,0,0\n8,0,0,0\n").tracks(), 2);
}

#[test]
fn files_that_hold_no_recording_are_refused() {
    assert_refused("", "the file is empty");
    assert_refused(gzip("\u{feff} \n\n"), "the file is empty");
    assert_refused("t,id,x,y,z\n", "no rows");
    assert_refused(b"PK\x03\x04", "a spreadsheet");
    assert_refused(b"\x89PNG\0\0", "binary data");
    let utf16: Vec<_> =
        format!("\u{feff}{}", CLEAN.trim_end()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(&utf16[..utf16.len() - 1], "line 4: z is \"4.2\u{fffd}\"");
    let whole = gzip(CLEAN);
    for length in 2..whole.len() {
        assert_refused(&whole[..length], "cut short or damaged");
    }
}

#[test]
fn sizes_past_a_limit_are_refused() {
    assert_says(Recording::parse(CLEAN.as_bytes(), 0, None), "from 1 to 1000");
    assert_says(Recording::parse(CLEAN.as_bytes(), 1001, None), "from 1 to 1000");
    assert_says(Recording::parse(crowd(116, 86_400).as_bytes(), 1000, None), "10022400116 entity-ticks");
    assert_refused(format!("{CLEAN}1,{},0,0,0", "a".repeat(129)), "over 128 bytes");
}

#[test]
fn endless_input_is_refused_without_reading_it_all() {
    assert_says(
        Recording::parse(CLEAN.as_bytes().chain(io::repeat(b'1')), 10, None),
        "line 5: the line is over",
    );
    assert_says(Recording::parse(io::repeat(b'\n'), 10, None), "is not a header");
}

#[test]
fn the_users_text_is_escaped_and_cut_short() {
    assert_refused(format!("{CLEAN}1,1,\x1b[2J{},0,0", "é".repeat(5000)), "x is \"\\u{1b}[2Jéé");
}

#[test]
fn reading_goes_by_content_and_errors_name_the_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("walk.csv");
    assert_says(Recording::read(&path, 10, None), "walk.csv\": cannot read the file");
    assert_says(Recording::read(&directory.path().join("a\nb"), 10, None), "a\\nb\": cannot read");
    assert_says(Recording::read(directory.path(), 10, None), "this is a directory");
    std::fs::write(&path, gzip(CLEAN)).unwrap();
    assert_eq!(movement(&Recording::read(&path, 10, None).unwrap()), movement(&parse(CLEAN)));
    std::fs::write(&path, CLEAN.replace("2.5", "?")).unwrap();
    assert_says(Recording::read(&path, 10, None), "walk.csv\", line 3: x is \"?\"");
}

/// `text` in Latin-1.
fn code_page(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

#[test]
fn a_code_page_gives_the_same_movement_as_utf8() {
    for file in [
        "t,id,x,z\n0,Zoë,1,0\n0,Zoé,2,0\n0,Zora,3,0\n0,Zoe,4,0\n0,Zulu,5,0\n",
        "t (µs);id;x;y\u{a0}(m);z;tête\n0;a;1\u{a0}234,5;7;0\n200000;a;1\u{a0}235,5;7;0\n",
    ] {
        assert_eq!(movement(&parse(code_page(file))), movement(&parse(file)));
    }
    assert_refused(code_page("t,id,x (°),z (°)\n0,a,1,2\n"), "is not x in a known unit");
}

#[test]
fn the_rows_may_have_another_separator_than_the_header() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let separators = [",", ";", "\t", "|", " "];
    for mark in ["", "# "] {
        for in_header in separators {
            for in_rows in separators {
                let header = format!("{mark}{}\n", header.replace(',', in_header));
                let rows = rows.replace(',', in_rows);
                assert_reads_as_clean(format!("{header}{rows}{header}{rows}"));
                if in_rows != "," {
                    assert_reads_as_clean(format!("{header}{}", rows.replace('.', ",")));
                }
            }
        }
    }
    let long = format!("# id t x/m y/m z/m\n{}", "1\t0\t2\t0\t3\n".repeat(2000));
    assert_eq!(movement(&parse(long)), [(0, vec![[2.0, 0.0, 3.0]])]);
}

#[test]
fn a_wrong_separator_is_named_at_its_line() {
    assert_refused(
        format!("{CLEAN}1\t1\t0\t0\t0"),
        "line 5: this row is separated by tabs, but those above by commas",
    );
    for row in ["1:0:2:0:3\n", "1 0\t2\t0\t3\n"] {
        for count in [1, 2000] {
            let file = format!("# id t x y z\n{}", row.repeat(count));
            assert_refused(&file, "line 2: the row has");
            assert_refused(&file, "separate the cells with spaces");
        }
    }
}

#[test]
fn below_a_header_in_a_comment_titles_are_skipped_and_bad_rows_are_not() {
    assert_reads_as_clean(format!("# t,id,x,y,z\nRecorded 12 03 2024\n{CLEAN}"));
    assert_reads_as_clean(format!("# {}", CLEAN.replacen('\n', "\nRun 3\n", 1)));
    assert_refused("# t,id,x,z\n0,a,NaN,0\n1,a,0,0\n", "line 2: x is \"NaN\"");
    assert_refused("# t id x z\n0\ta\tNaN\t0\n1\ta\t0\t0\n", "line 2: x is \"NaN\"");
}

/// Ten players on a court of 27 by 12 m. `height` is given a player's number.
fn court(header: &str, height: impl Fn(u32) -> f64) -> String {
    let row = |id| format!("0,{id},{},{},{}\n", 3 * id, 3 * (id % 5), height(id));
    format!("{header}\n{}", (0..10).map(row).collect::<String>())
}

fn parse_with_up(file: &str, up: UpAxis) -> Movement {
    movement(&Recording::parse(file.as_bytes(), 10, Some(up)).unwrap())
}

#[test]
fn a_recording_that_is_flat_in_z_needs_an_up_axis() {
    let heights: [fn(u32) -> f64; 3] =
        [|_| 0.0, |id| 1.5 + f64::from(id % 4) / 8.0, |id| if id == 7 { 3.0 } else { 0.0 }];
    for height in heights {
        let file = court("t,id,x,y,z", height);
        assert_refused(&file, "which axis is up? Pass --up z");
        assert_eq!(parse_with_up(&file, UpAxis::Z), movement(&parse(court("t,id,x,z,y", height))));
        assert_eq!(parse_with_up(&file, UpAxis::Y)[1].1, [[3.0, 3.0, height(1)]]);
    }
}

#[test]
fn ordinary_heights_need_no_up_axis() {
    let jump = "0,a,0,0,0\n1,a,9,1.5,0\n2,a,18,0,0";
    let lift = "0,a,5,0,5\n9,a,5,40,5";
    let tower = "0,a,0,0,0\n5,a,6,15,0\n9,a,6,30,6";
    let ball_by_a_track = "0,a,0,0,0\n0,b,30,0,9\n0,ball,15,6,4";
    for rows in [jump, lift, tower, ball_by_a_track] {
        let file = format!("t,id,x,y,z\n{rows}");
        assert_eq!(movement(&parse(&file)), parse_with_up(&file, UpAxis::Y));
    }
}

#[test]
fn the_up_axis_changes_places_with_y_and_is_optional() {
    assert_eq!(parse_with_up("t,id,x,y,z\n0,a,1,2,3", UpAxis::X)[0].1, [[2.0, 1.0, 3.0]]);
    assert_eq!(parse_with_up("t,id,x,y\n0,a,1,2", UpAxis::Z)[0].1, [[1.0, 0.0, 2.0]]);
    assert_refused("t,id,x,y\n0,a,1,2", "--up");
    assert_says(Recording::parse(&b"t,id,x,z\n0,a,1,2"[..], 10, Some(UpAxis::Z)), "has no column y");
}
