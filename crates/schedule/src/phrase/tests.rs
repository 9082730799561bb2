use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Friday 2027-01-15, 10:30 in Tokyo.
const NOW: &str = "2027-01-15T10:30:00+09:00";

fn timing(text: &str) -> Result<Timing, Notice> {
    Timing::read(text, NOW.parse::<Timestamp>().unwrap().as_millisecond(), &zone("Asia/Tokyo").unwrap())
}

/// The time of a one-off, a pattern, or an interval.
fn meaning(text: &str) -> String {
    match timing(text) {
        Ok(Timing { when: When::Once(at), zone }) => for_people(at, &zone),
        Ok(Timing { when: When::Cron(pattern), .. }) => pattern,
        Ok(Timing { when: When::Every(gap), .. }) => format!("every {}s", gap / 1000),
        Ok(Timing { when: When::Startup, .. }) => "startup".into(),
        Err(why) => why.english,
    }
}

#[test]
fn phrases_mean_what_people_mean() {
    let cases: &[(&str, &[&str])] = &[
        (
            "0 9 * * *",
            &[
                "毎日 9:00",
                "毎日9時",
                "毎日　９：００",
                "毎朝",
                "毎日の九時に",
                "every day at 9am",
                "Daily 09:00",
                "9am every day",
                "CRON 0 9 * * *",
                "０ ９ ＊ ＊ ＊",
            ],
        ),
        (
            "30 21 * * *",
            &[
                "毎晩9時半",
                "毎日 午後9時30分",
                "every night at 9:30",
                "every day at 9.30 p.m.",
                "daily at 9:30 in the evening",
            ],
        ),
        ("0 1 * * *", &["毎日 25:00"]),
        (
            "0 10 * * 1",
            &[
                "毎週月曜 10:00",
                "毎週月曜日 10時",
                "毎週月 10:00",
                "every Monday at 10",
                "mondays 10am",
                "weekly on Mon at ten",
            ],
        ),
        ("0 1 * * 0", &["毎週土曜 25:00"]),
        (
            "0 9 * * 1,2,3,4,5",
            &[
                "every weekday at 9am",
                "every weekday",
                "平日 9時",
                "毎週月〜金 9:00",
                "every mon-fri at 9",
                "on weekdays",
            ],
        ),
        ("0 7 * * 1,3,5", &["毎週月水金 7時", "毎週月・水・金曜日 7:00", "every Mon, Wed and Fri at 7am"]),
        ("0 12 * * 0,6", &["every weekend at noon", "毎週末 正午"]),
        ("0 9 1 * *", &["毎月1日 9:00", "every month on the 1st", "on the 1st of every month at 9am"]),
        ("0 18 L * *", &["毎月末 18時", "monthly on the last day at 6pm"]),
        ("0 9 7 7 *", &["毎年7月7日", "every year on July 7th"]),
        ("0 * * * *", &["毎時", "hourly", "every hour"]),
        ("15 * * * *", &["毎時 15分", "every hour at :15"]),
        ("0 0 18 * * 1-5", &["0 0 18 * * 1-5"]),
        ("every 1800s", &["every 30 minutes", "30分ごと", "３０分おき", "every half an hour", "every 30m"]),
        ("startup", &["起動時", "startup", "at startup", "@reboot"]),
        (
            "Fri 2027-01-15 11:00",
            &[
                "30分後",
                "30 分",
                "三十分後に",
                "in 30 minutes",
                "30 minutes from now",
                "11:00",
                "at 11",
                "今日 11時",
                "2027-01-15T02:00:00Z",
            ],
        ),
        (
            "Fri 2027-01-15 12:00",
            &[
                "1時間半後",
                "1時間30分後",
                "in 1h30m",
                "in 1.5 hours",
                "in an hour and 30 minutes",
                "in an hour and a half",
                "12pm",
            ],
        ),
        ("Fri 2027-01-15 10:30:45", &["45秒後", "in 45 seconds"]),
        ("Fri 2027-01-15 21:00", &["tonight at 9", "今夜9時", "9pm", "friday at 9pm"]),
        ("Sat 2027-01-16 00:00", &["midnight", "12am", "tonight at 12"]),
        ("Sat 2027-01-16 01:00", &["25:00"]),
        (
            "Sat 2027-01-16 09:00",
            &[
                "明日 9時",
                "明日の朝",
                "あした午前9時",
                "tomorrow at 9",
                "tomorrow morning",
                "9am tomorrow",
                "9:00",
                "2027-01-16 9:00",
                "2027-01-16T09:00",
                "2027/1/16",
                "1月16日",
                "16 January",
                "Jan 16, 2027 at 9am",
                "土曜日",
            ],
        ),
        ("Sat 2027-01-16 10:30", &["1日後", "in a day", "10:30"]),
        ("Sun 2027-01-17 15:00", &["あさって 15時", "2日後の15時", "in 2 days at 3pm", "今週の日曜 15:00"]),
        ("Fri 2027-01-22 09:00", &["next friday", "friday", "来週の金曜日 9時"]),
        ("Sat 2028-01-15 10:30", &["in 1 year", "1年後", "12ヶ月後"]),
        ("Tue 2028-02-29 09:00", &["2月29日"]),
    ];
    for (expected, texts) in cases {
        texts.iter().for_each(|text| assert_eq!(meaning(text), *expected, "{text}"));
    }
    assert_eq!(zone_name(&timing("every day at 9am America/New_York").unwrap().zone), "America/New_York");
}

#[test]
fn what_cannot_be_meant_is_refused_with_an_example() {
    let cases: &[(&str, &[&str])] = &[
        ("never comes", &["0 0 30 2 *", "毎年2月30日"]),
        ("every 90 minutes", &["*/90 * * * *", "0 */36 * * *"]),
        ("in the past", &["today at 8", "2020-01-01 9:00", "in 0 minutes", "今週の月曜日"]),
        ("not a valid schedule", &["61 * * * *", "0 9 * * 8", "毎時 75分", "毎月32日", "*/0 * * * *"]),
        (
            "no real date",
            &["2027-13-01 9:00", "2月30日", "9:75", "13am", "every 0 seconds", "every 2 months", "in 99999 years"],
        ),
        (
            "does not say when",
            &[
                "",
                "soon",
                "* * *",
                "3/4 9:00",
                "every other monday",
                "9am EST",
                "15日",
                "毎月 9:00",
                "in 99999999999 days",
            ],
        ),
    ];
    for (expected, texts) in cases {
        for (text, why) in texts.iter().map(|text| (text, meaning(text))) {
            assert!(why.contains(expected) && why.contains("For example"), "{text}: {why}");
        }
    }
}

#[test]
fn the_message_is_kept_whole_and_as_written() {
    let cases = [
        ("毎日 9:00 おはよう　ＡＢＣ\n二行目", "毎日 9:00", "おはよう　ＡＢＣ\n二行目"),
        ("30分後 9時の会議", "30分後", "9時の会議"),
        ("30分後ににんじんを買う", "30分後", "にんじんを買う"),
        ("30分後 にんじんを買う", "30分後", "にんじんを買う"),
        ("9:00 明日の準備", "9:00", "明日の準備"),
        ("明日 9時 10分間ストレッチ", "明日 9時", "10分間ストレッチ"),
        ("明日 朝ごはん", "明日", "朝ごはん"),
        ("毎週月曜、水やり", "毎週月曜", "水やり"),
        ("毎時 10分間休憩", "毎時", "10分間休憩"),
        ("1時間 10分休憩", "1時間", "10分休憩"),
        ("cron 0 9 * * * 5 things", "cron 0 9 * * *", "5 things"),
        ("0 0 18 * * 1-5 water", "0 0 18 * * 1-5", "water"),
        ("\"0 0 18 * * 5\" water", "0 0 18 * * 5", "water"),
        ("every weekday, summarise the news", "every weekday", "summarise the news"),
        ("tomorrow take out the bins", "tomorrow", "take out the bins"),
        ("tomorrow in the evening call", "tomorrow in the evening", "call"),
        ("明日 一時保育の予約", "明日", "一時保育の予約"),
        ("明日9時から会議", "明日9時", "会議"),
        ("every monday sun salutation", "every monday", "sun salutation"),
        ("every mon wed fri at 7 run", "every mon wed fri at 7", "run"),
        ("“tomorrow” “Plan the 3pm talk”", "tomorrow", "Plan the 3pm talk"),
        ("tomorrow release 1.20", "tomorrow", "release 1.20"),
        ("at 9 CI/CD review", "at 9", "CI/CD review"),
        ("at 9 Monday's report", "at 9", "Monday's report"),
        ("Remind me tomorrow at 9 to call Mum", "tomorrow at 9", "call Mum"),
        ("remind me to call Mum tomorrow at 9", "tomorrow at 9", "call Mum"),
    ];
    for (text, when, what) in cases {
        assert_eq!(Sentence::read(text).map(|read| (read.when, read.what)), Ok((when, what)));
    }
    let halves = [
        "every day at 9 and 18 drink",
        "every 2 weeks on monday pay",
        "毎日9時と18時 薬",
        "9am PST call",
        "9am pst call",
        "remind me every day to take pills at 8pm",
        "remind me at 5pm to call mom tomorrow",
        "明日 銀行に15時に電話",
        "tomorrow at half past 9 call",
        "every day at 9, 13 and 18 pills",
        "every day but Sunday gym",
        "tomorrow at 3pm London time call",
        "every day at 9am for 5 days pills",
        "毎日 9時 月曜を除く 体操",
        "毎週 日報をまとめて",
        "9am UTC+9 call",
        "at 18:00 Europe/Pariss call",
        "tomorrow around 3pm call",
        "every hour and a half stretch",
        "明日の夕方買い物",
        "remind me to run every other monday",
    ];
    halves.iter().for_each(|text| assert!(Sentence::read(text).is_err(), "{text}"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn whatever_is_accepted_is_still_to_come(
        words in prop::collection::vec(prop::sample::select(&[
            "every", "in", "at", "on", "next", "毎", "毎週", "月", "曜", "明日", "時", "分", "後", "半", "日", "年", "十", "0", "9", "31", "25", "999999999",
            "９", ":", "-", "/", " ", " ", "*", "pm", "hours", "years", "monday", "feb", "tonight", "\"", "remind me to", "　",
        ][..]), 1..7),
    ) {
        let text = words.concat();
        let now = NOW.parse::<Timestamp>().unwrap().as_millisecond();
        if let Ok(timing) = Sentence::read(&text).and_then(|sentence| timing(sentence.when)) {
            let times = Vec::from_iter([now].into_iter().chain(timing.times_after(now).take(3)));
            prop_assert!(times.is_sorted_by(|a, b| a < b) && (times.len() > 1 || timing.when == When::Startup));
        }
    }
}
