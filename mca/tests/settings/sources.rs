//! Which source wins, and how each reports itself.

use super::{Pipe, Site};
use weft_mca::{Error, Origin, Settings, Source};

#[derive(Clone, Copy, Debug)]
enum Place {
    File(&'static str),
    Tune(&'static str),
    Variable(&'static str),
    CommandLine,
    Api,
}

/// Strongest first.
const PLACES: [(Place, Source); 10] = [
    (Place::File("prefix/etc/weft-mca-params-override.conf"), Source::OverrideFile),
    (Place::Api, Source::Api),
    (Place::CommandLine, Source::CommandLine),
    (Place::Variable("WEFT_MCA_"), Source::WeftEnvironment),
    (Place::Variable("OMPI_MCA_"), Source::OmpiEnvironment),
    (Place::Tune("left.conf"), Source::TuneFile),
    (Place::Tune("right.toml"), Source::TuneFile),
    (Place::File("home/.weft/mca-params.conf"), Source::UserFile),
    (Place::File("home/.openmpi/mca-params.conf"), Source::UserFile),
    (Place::File("prefix/etc/weft-mca-params.conf"), Source::InstalledFile),
];

const NAMES: [&str; 4] = [
    "btl_pipe_eager_limit",
    "btl_tube_eager_limit",
    "btl_pipe_short_limit",
    "opal_btl_pipe_eager_limit",
];

/// What a rank sees when each name is set to its value in its place. Files begin with a comment.
fn rank_settings(site: &mut Site, assignments: &[(Place, &str, &str)]) -> Settings {
    let (mut mca, mut tune, mut api) = (Vec::new(), Vec::new(), Vec::new());
    for &(place, name, value) in assignments {
        match place {
            Place::File(file) | Place::Tune(file) => {
                let before = std::fs::read_to_string(site.path(file)).unwrap_or("#\n".into());
                site.write(file, format!("{before}{name} = \"{value}\"\n"));
                tune.extend(matches!(place, Place::Tune(_)).then_some(file));
            }
            Place::Variable(prefix) => site.export(&format!("{prefix}{name}"), value),
            Place::CommandLine => mca.push((name, value)),
            Place::Api => api.push((name, value)),
        }
    }
    let mut settings = site.rank_of(&site.launch(&mca, &tune).unwrap()).unwrap();
    api.into_iter().for_each(|(name, value)| settings.set(name, value));
    settings
}

#[test]
fn the_stronger_of_any_two_sources_wins_under_any_names() {
    let name_pairs = NAMES.iter().flat_map(|&one| NAMES.map(|other| (one, other)));
    for (strong_name, weak_name) in name_pairs {
        for (index, &(strong, source)) in PLACES.iter().enumerate() {
            for &(weak, _) in &PLACES[index + 1..] {
                let assignments = [(strong, strong_name, "1k"), (weak, weak_name, "2k")];
                let mut site = Site::new();
                let settings = rank_settings(&mut site, &assignments);
                assert_eq!(settings.iter().filter(|s| NAMES.contains(&s.name())).count(), 2);

                let limit = Pipe::read(&settings).unwrap().eager_limit;
                assert_eq!(limit.bytes(), 1024, "{assignments:?}");
                let file = match strong {
                    Place::File(file) | Place::Tune(file) => Some((site.path(file), 2)),
                    _ => None,
                };
                let origin = Origin { source, name: strong_name.to_owned(), file };
                assert_eq!(Pipe::origin(&settings, NAMES[0]), Some(origin));
            }
        }
    }
}

#[test]
fn every_source_beats_the_default_and_counts_as_set_even_at_the_default() {
    assert!(!Pipe::is_set(&Site::new().load().unwrap(), NAMES[0]));
    for (place, _) in PLACES {
        for (name, kib) in NAMES.into_iter().zip([1, 2, 4, 8]) {
            let settings = rank_settings(&mut Site::new(), &[(place, name, &format!("{kib}k"))]);
            assert_eq!(Pipe::read(&settings).unwrap().eager_limit.bytes(), kib << 10);
            assert!(Pipe::is_set(&settings, NAMES[0]), "{name} in {place:?}");
        }
    }
}

#[test]
fn two_names_in_one_source_must_agree() {
    for (place, _) in PLACES {
        let read = |other| {
            let assignments = [(place, NAMES[0], "1k"), (place, NAMES[1], other)];
            Pipe::read(&rank_settings(&mut Site::new(), &assignments))
        };
        assert_eq!(read("1024").unwrap().eager_limit.bytes(), 1024);
        assert!(
            matches!(read("2k"), Err(Error::Conflict { parameter, .. }) if parameter == NAMES[0])
        );
    }
}

#[test]
fn a_name_given_twice_on_the_command_line_must_agree() {
    let settings = Site::new().launch(&[("btl_pipe_links", "2"), ("btl_pipe_links", "3")], &[]);
    std::assert_matches!(Pipe::read(&settings.unwrap()), Err(Error::Conflict { .. }));
}

#[test]
fn param_files_replaces_the_users_and_the_installed_file_but_not_the_override() {
    let mut site = Site::new();
    site.write("home/.weft/mca-params.conf", "btl_pipe_mtu = 4k");
    site.write("prefix/etc/weft-mca-params.conf", "btl_pipe_use_nagle = 1");
    site.write("prefix/etc/weft-mca-params-override.conf", "btl_pipe_label = site");
    let left = site.write("left.conf", "btl_pipe_links = 2");
    let right = site.write("right.conf", "btl_pipe_links = 3\nbtl_pipe_if_include = eth0");
    let site_only = Pipe { label: "site".into(), ..Pipe::default() };

    for separator in [",", ":", " , "] {
        site.export("OMPI_MCA_mca_base_param_files", &[&*left, &*right].join(separator));
        let expected = Pipe { links: 2, if_include: vec!["eth0".into()], ..site_only.clone() };
        assert_eq!(Pipe::read(&site.load().unwrap()).unwrap(), expected);
    }
    site.export("OMPI_MCA_mca_base_param_files", "none");
    assert_eq!(Pipe::read(&site.load().unwrap()).unwrap(), site_only);
}

#[test]
fn a_file_that_was_named_must_exist() {
    let site = Site::new();
    let missing = site.path("missing.conf");
    let by_tune = site.launch(&[], &["missing.conf"]);
    let by_parameter = site.launch(&[("mca_base_param_files", &missing)], &[]);
    for result in [by_tune, by_parameter] {
        std::assert_matches!(result, Err(Error::Unreadable { path, .. }) if path == missing);
    }
}

#[test]
fn a_pipe_is_refused_since_only_the_launcher_would_see_its_contents() {
    let (pipe, _) = std::io::pipe().unwrap();
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&pipe));
    let refusal = Site::new().launch(&[], &[&path]);
    std::assert_matches!(refusal, Err(Error::Unreadable { reason, .. }) if reason.contains("pipe"));
}

#[test]
fn a_program_can_preset_parameters_until_they_are_read() {
    weft_mca::preset("mca_base_param_files", "none").unwrap();
    weft_mca::preset("btl_pipe_links", "2").unwrap();
    weft_mca::preset("btl_pipe_links", "3").unwrap();
    let settings = Settings::load().unwrap();
    assert_eq!(Pipe::read(&settings).unwrap().links, 3);
    assert_eq!(Pipe::origin(&settings, "btl_pipe_links").unwrap().source, Source::Api);
    assert!(weft_mca::preset("btl_pipe_links", "4").is_err());
}

#[test]
fn ranks_get_the_variables_that_files_and_env_list_export() {
    let mut site = Site::new();
    site.export("KEPT", "yes");
    site.write("left.conf", "-x A=left -x KEPT -x ABSENT");
    site.write("right.conf", "-x A=right -x 'B=two words' -x C=file");
    let launcher = site.launch(&[("mca_base_env_list", "C=3;D=")], &["left.conf", "right.conf"]);
    let variables: std::collections::HashMap<_, _> =
        launcher.unwrap().environment().into_iter().collect();
    let values =
        ["A", "B", "C", "D", "KEPT", "ABSENT"].map(|name| variables.get(name).map(String::as_str));
    assert_eq!(values, [Some("left"), Some("two words"), Some("3"), Some(""), Some("yes"), None]);
}

#[test]
fn a_rank_knows_which_settings_its_launcher_saw() {
    let mut site = Site::new();
    site.export("OMPI_MCA_early", "1");
    site.write("tune.conf", "filed = 1");
    let launcher = site.launch(&[("flagged", "1")], &["tune.conf"]).unwrap();
    site.export("OMPI_MCA_late", "1");
    let rank = site.rank_of(&launcher).unwrap();
    let unseen: Vec<_> = rank.iter().filter(|s| !rank.launcher_saw(s)).map(|s| s.name()).collect();
    assert_eq!(unseen, ["late"]);
}
