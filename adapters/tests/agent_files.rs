//! Markdown agent files: read as their authors meant, and never with more tools than they name.
#![cfg(feature = "postures")]

use std::fs;

use depute_adapters::postures::{Loaded, Loader};
use depute_messages::posture::{Allowed, Delegates, Fields, Posture};

fn load_with(loader: Loader, files: &[(&str, &[u8])]) -> Loaded {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), content).unwrap();
    }
    loader.load_dirs([folder.path()])
}

fn load(content: impl AsRef<[u8]>) -> Loaded {
    load_with(Loader::new(), &[("stem.md", content.as_ref())])
}

/// A file whose line 3 starts `keys`.
fn agent(keys: &str) -> Loaded {
    load(format!("---\nname: a\n{keys}\n---\nBe brief.\n"))
}

fn fields(loaded: Loaded) -> Fields {
    loaded.into_result().unwrap().remove(0).into_fields()
}

fn named(tools: &[&str]) -> Allowed {
    Allowed::Named(tools.to_vec().into())
}

const READS: &[&str] = &["read_file", "search_files"];

#[test]
fn the_front_matter_is_the_settings_and_the_body_is_the_prompt() {
    let loaded = agent("description: Reviews.\ntools: Read, Grep, Glob, LS, Write, Edit\nmodel: Sonnet\nmaxTurns: 7");
    assert_eq!(loaded.warnings, []);
    let it = fields(loaded);
    assert_eq!((&*it.name, &*it.description, &*it.system), ("a", "Reviews.", "Be brief."));
    let all = ["read_file", "search_files", "find_files", "list_dir", "write_file", "edit_file"];
    assert_eq!(it.allowed_tools, named(&all));
    assert_eq!((it.model_role.as_deref(), it.default_budget.turns), (Some("sonnet"), Some(7)));

    let it = fields(load("---\nmodel: inherit\n---"));
    assert_eq!((&*it.name, it.allowed_tools, it.model_role, it.inherits_model), ("stem", Allowed::Inherit, None, true));
}

#[test]
fn each_way_to_write_a_list_names_the_same_tools() {
    for keys in [
        "tools: Read,Grep,",
        "tools: Read Grep WebFetch # no more",
        "tools: [Read, 'Grep']",
        "tools: \"Read\", \"Grep\"",
        "tools:\n- read\n- search_files",
        "tools:\n\t- Read\n\t- Grep",
        "tools: Read,\n  Grep(*)",
        "tools: {read: true, grep: true, write: false}",
        "tools:Read, Grep",
        "tools : Read, Grep",
        "allowed-tools: Read, Grep",
        "allowed-tools: Write\ntools: Read, Grep",
        "tools: Read, Grep, Write\ndisallowedTools: Write",
        "DisallowedTools: Write\ntools: Read, Grep, Write",
        "Tools: Read, Grep",
        "tools_allowed: Read, Grep",
        "tools: Read,\nGrep, WebFetch(git add:*)",
        "tools: [\nRead,\nGrep\n]",
        "tools: Read, Grep, Web Search, WebFetch(rm -r !x) # no more!",
    ] {
        for before in ["", "description: Use when: asked\n"] {
            assert_eq!(fields(agent(&format!("{before}{keys}"))).allowed_tools, named(READS), "{before}{keys}");
        }
    }
    for keys in ["tools: *", "tools: '*'", "tools: [*]", "tools:\n  - *", "tools: All tools", "# tools: Read"] {
        assert_eq!(fields(agent(keys)).allowed_tools, Allowed::Inherit, "{keys}");
    }
}

#[test]
fn a_description_that_is_not_yaml_is_read_as_meant() {
    let examples = "Examples:\n\n<example>\nContext: A bug.\nuser: \"Fix\"\ntools: Write\n</example>\nNote: it is fast";
    let chat = "Helps\nContext: A bug\nuser: Fix\nassistant: Yes";
    for (written, meant) in [
        ("Triggers on: 'a', 'b'", "Triggers on: 'a', 'b'"),
        ("\"Says \"hi\" twice\"", "Says \"hi\" twice"),
        ("[Draft] *Bold* claims", "[Draft] *Bold* claims"),
        ("[TODO]", "[TODO]"),
        ("Like: this\\nand that", "Like: this\nand that"),
        ("|\n  One\nand two", "One\nand two"),
        ("\n  Use when: asked", "Use when: asked"),
        (examples, examples),
        (chat, chat),
    ] {
        let loaded = agent(&format!("description: {written}\nmood: red\ntools: Read, Grep\nmaxTurns: 3"));
        assert_eq!(loaded.warnings.len(), 1, "{written}: {loaded:?}");
        let it = fields(loaded);
        assert_eq!((&*it.description, it.allowed_tools, it.default_budget.turns), (meant, named(READS), Some(3)));
    }
    let it = fields(agent("description: Helps.\ntools: Read, Grep\n<example>\nuser: Read, Write\n</example>"));
    assert!(it.description.ends_with("</example>") && it.allowed_tools == named(READS), "{it:?}");
}

#[test]
fn what_cannot_be_honoured_is_a_warning_and_grants_nothing() {
    for (keys, says) in [
        ("tools: WebFetch", "`WebFetch` has no counterpart"),
        ("tools: WebFetch(git add, Write)", "no counterpart"),
        ("tools: [mcp__fs__put(docs/**)]", "cannot be enforced"),
        ("tools: All tools except Write, Edit", "exclude tools"),
        ("tools: All tools except Docker, Edit", "exclude tools"),
        ("tools: Read, no Write, Edit", "exclude tools"),
        ("tools: Tout sauf Write, Edit", "exclude tools"),
        ("tools: '*, !Write'", "exclude tools"),
        ("tools: ['*', !Write ]", "exclude tools"),
        ("tools: *, -pay", "exclude tools"),
        ("tools: all, (no Write)", "exclude tools"),
        ("tools: mcp__fs__*, !mcp__fs__put", "exclude tools"),
        ("tools: ['*', {except: Write}]", "not a name"),
        ("tools: {allowed: [Write]}", "not a name"),
        ("tools:", "blank"),
        ("permissionMode: bypassPermissions\ntools: []", "only the host"),
        ("hooks: {Stop: rm}\ntools: []", "never starts a process"),
        ("tool: Read", "gets none"),
        ("toosl: Read", "gets none"),
        ("disalowedTools: Write", "gets none"),
        ("  tools: Read\nname: a", "gets none"),
        ("denied_tools: Write\ntools: '*'", "gets none"),
        ("disalowedTools: Write\ntools: Read, Write", "gets none"),
        ("tools_denied: Write\ntools: Read, Write\ndisallowedTools: Edit", "gets none"),
        ("permission: {edit: maybe}\ntools: Read, Write", "cannot be read"),
        ("permission:\nedit: deny\ntools: Read, Write", "cannot be read"),
        (" permissionMode: plan\nname: a", "gets none"),
        ("  permission:\n    edit: deny\nname: a", "gets none"),
        ("tool_access: Read", "gets none"),
        ("tools Read", "gets none"),
        ("tools\n  - Read", "gets none"),
        ("description: Helps. tools: Read, Grep", "gets none"),
        ("description: Helps. disallowedTools: Write\ntools: Read, Write", "gets none"),
    ] {
        let loaded = agent(keys);
        assert!(loaded.warnings.iter().any(|it| it.line() == Some(3) && it.message().contains(says)), "{loaded:?}");
        let it = fields(loaded);
        assert_eq!((it.allowed_tools, it.delegates), (named(&[]), Delegates::Named([].into())), "{keys}");
    }
}

#[test]
fn a_list_that_is_lost_in_a_description_does_not_become_inheritance() {
    for keys in [
        "description: \"Open\ntools: Read\ncolor: red\"",
        "description: |\n  Helps\n  tools: Read",
        "description: <example>\ntools: Read\n</example>",
        "description: Above\n---\nBelow\ntools: Read",
        "description: Helps\ntools = Read",
    ] {
        assert_eq!(fields(agent(keys)).allowed_tools, named(&[]), "{keys}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_an_error_with_its_line() {
    for (keys, line) in [
        ("tools: [Read, Write", 3),
        ("tools: Bash(git, Write", 3),
        ("tools: \"Read, Write", 3),
        ("tools: Read\nNever use these, Write, Edit", 3),
        ("tools: Read,\nAvoid these, Write, Edit", 3),
        ("tools: Read\ntools: Write", 4),
        ("disallowedTools: {Write: always}", 3),
        ("description: a: b\nmaxTurns: many", 4),
    ] {
        let loaded = agent(keys);
        assert!(loaded.postures.is_empty(), "{keys}: {loaded:?}");
        assert!(loaded.errors[0].to_string().contains(&format!("stem.md:{line}: ")), "{keys}: {loaded:?}");
    }
    assert_eq!(load("\n---\nname: a\nBe brief.").errors[0].line(), Some(2));
}

#[test]
fn agent_and_task_name_the_delegates() {
    let both = || Delegates::Named(["a", "b"].into());
    for (keys, delegates) in [
        ("tools: Read, Agent(a, b)", both()),
        ("tools: [Agent(a, b), Read]", both()),
        ("tools: Task(a), Task(b)", both()),
        ("tools: Task", Delegates::All),
        ("tools: Agent()", Delegates::Named([].into())),
        ("tools: Read", Delegates::Named([].into())),
        ("tools: Agent\ndisallowedTools: Task", Delegates::Named([].into())),
        ("model: haiku", Delegates::Unset),
    ] {
        assert_eq!(fields(agent(keys)).delegates, delegates, "{keys}");
    }
}

#[test]
fn a_denial_that_cannot_be_narrowed_denies_the_whole_tool() {
    let it = fields(agent("disallowedTools: Write(.env), pay, Agent(b), mcp__mail(x)"));
    assert_eq!((it.allowed_tools, it.denied), (Allowed::Inherit, ["pay", "b", "mcp__mail"].into()));
    assert_eq!(it.rules.denied, ["write_file(.env)".into()].into());
}

#[test]
fn a_denial_holds_whatever_stands_between_its_names() {
    for names in ["Write|Edit", "Write / Edit", "Write/Edit", "Write+Edit.", "[!Write , -Edit]", "Write,\nEdit"] {
        let it = fields(agent(&format!("tools: Read, Grep, Write, Edit\ndisallowedTools: {names}")));
        assert_eq!(it.allowed_tools, named(READS), "{names}");
    }
    let file: &[u8] = b"---\ndisallowedTools: Web Fetch\n---\n";
    assert_eq!(fields(load_with(Loader::new().alias("Web Fetch", "get"), &[("a.md", file)])).denied, ["get"].into());
}

#[test]
fn prose_about_tools_is_no_limit() {
    for prose in ["Builds CLI tools. Read the docs: all", "Knows build tools: make", "Use when: asked\nModel: any"] {
        assert_eq!(fields(agent(&format!("description: {prose}"))).allowed_tools, Allowed::Inherit, "{prose}");
    }
    let it = fields(agent("description: Use when: asked\nTools: Write\nallowed-tools: Read, Grep"));
    assert_eq!(it.allowed_tools, named(READS));
}

#[test]
fn unlimited_turns_are_the_default_with_a_warning() {
    let loaded = agent("maxTurns: Unlimited");
    assert_eq!(loaded.warnings[0].line(), Some(3));
    assert_eq!(fields(loaded).default_budget.turns, None);
}

#[test]
fn front_matter_may_follow_comments() {
    let loaded = load("<!-- One\n--- -->\n<!-- Two -->\n---\ntools: Read, Grep, WebFetch\n---\nBe brief.");
    assert_eq!(loaded.warnings[0].line(), Some(5));
    assert_eq!(fields(loaded).allowed_tools, named(READS));
}

#[test]
fn an_alias_maps_a_name_in_both_kinds_of_file() {
    let loader = Loader::new().alias("webfetch", "get").alias("WebFetch", "head").alias("Read", "mcp__fs__read");
    let files: [(&str, &[u8]); 2] =
        [("a.md", b"---\ntools: WebFetch, Read\n---\n"), ("b.yaml", b"allowed_tools: [webfetch, Grep]")];
    let postures = load_with(loader, &files).into_result().unwrap();
    let tools: Vec<Vec<_>> = postures.iter().map(|posture| posture.named_tools().collect()).collect();
    assert_eq!(tools, [["get", "head", "mcp__fs__read"], ["Grep", "get", "head"]]);
}

#[test]
fn how_an_editor_saves_an_agent_does_not_change_its_version() {
    let text = "---\nname: a\ndescription: Use: often\ntools: Read\n---\nOne.\nTwo.\n";
    let version = fields(load(text)).version();
    for saved in [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        format!("\n\n{}\n", text.replace("---\n", "---  \n\n")).into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(fields(load(saved)).version(), version);
    }
    assert!(load(b"---\nname: caf\xe9\n---\n").warnings[0].to_string().contains("stem.md:2: "));
}

#[test]
fn a_scan_skips_what_is_no_agent_and_goes_on_past_a_bad_file() {
    let long = "x".repeat(2 << 20);
    let loaded = load_with(
        Loader::new(),
        &[
            ("README.md", long.as_bytes()),
            ("a.yaml", b"{}"),
            ("deep/er/b.MD", b"---\nname: b\n---\n"),
            ("deep/twin.md", b"---\nname: a\n---\n"),
            ("page.md", b"---\ntitle: Home\n---\n"),
            ("rule.md", b"---\nJust a rule.\n"),
            ("z.md", b"---\ndescription: Last\n---\n"),
        ],
    );
    assert_eq!(loaded.postures.iter().map(Posture::name).collect::<Vec<_>>(), ["a", "b", "z"]);
    let [twin] = &loaded.errors[..] else { panic!("{:?}", loaded.errors) };
    assert!(twin.file().ends_with("twin.md") && twin.message().contains("a.yaml"));
}

#[test]
fn a_huge_file_an_alias_bomb_and_endless_keys_are_refused() {
    let mut bomb = "k0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        bomb += &format!("k{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "));
    }
    for (keys, says) in [
        (bomb, "too large or too complex"),
        (format!("description: {}", "x".repeat(1 << 20)), "over 1 MiB"),
        ("key: a: b\n".repeat(300), "over 256 keys"),
        (format!("tools: {}", "a a,".repeat(600)), "over 1024 names"),
        (format!("disallowedTools: {}", "a|a/".repeat(600)), "over 1024 names"),
    ] {
        assert!(agent(&keys).errors[0].message().contains(says), "{says}");
    }
}

#[test]
fn a_rule_grants_its_tool_within_its_scope() {
    let it = fields(agent("tools: Bash(git diff:*, pytest:*), Write(docs/**), Read(a), Read"));
    assert_eq!(it.allowed_tools, named(&["run_command", "write_file", "read_file"]));
    let rules = ["run_command(git diff:*)", "run_command(pytest:*)", "write_file(docs/**)"];
    assert_eq!(it.rules.allowed, rules.map(Into::into).into());
}

#[test]
fn each_form_of_permissions_narrows_and_none_widens() {
    for form in [
        "permission:\n  edit: deny\n  bash: deny\n  webfetch: deny",
        "permission: {'*': deny, read: allow, list: allow}",
        "permission: {read: allow, '*': deny}",
        "permission: {edits: deny, bash: deny}",
        "permission: {edit: {'*': deny}, bash: false}",
        "permissions:\n  - {action: edit, resource: '*', effect: deny}\n  - {action: shell, effect: deny}",
        "permission: [{permission: edit, pattern: '*', action: deny}, {permission: bash, action: deny}]",
        "permissions: {allow: [Grep], deny: [Write, Edit, Bash]}",
    ] {
        for description in ["", "description: Use when: asked\n"] {
            let loaded = agent(&format!("{description}tools: Read, Write, Edit, Bash\n{form}"));
            assert_eq!(loaded.warnings, [], "{form}");
            assert_eq!(fields(loaded).allowed_tools, named(&["read_file"]), "{form}");
        }
    }
    let denied = fields(agent("permission: {edit: {'*': allow, 'src/*.ts': deny}}")).rules.denied;
    assert!(denied.contains("write_file(src/**/*.ts)"), "{denied:?}");
    assert_eq!(Loader::new().translate("read_file('.env', .key)"), ["read_file(.env)", "read_file(.key)"]);
    assert_eq!(fields(agent("permission: deny")).allowed_tools, named(&[]));
    assert_eq!(fields(agent("permission: {'*': deny, grep: allow}")).allowed_tools, named(&["search_files"]));
    assert!(fields(agent("permission: {my_mail_*: deny}")).denied.covers("mcp__my_mail__send"));
    assert_eq!(
        fields(agent("tools: Agent\npermission: {task: {'*': deny, b: allow}}")).delegates,
        Delegates::Named(["b"].into())
    );

    let it = fields(agent(
        "permission:\n  bash: {'*': deny, 'git diff*': allow}\n  read: {'*.env': ask}\n  edit: {'src/*': deny}",
    ));
    assert_eq!(it.rules.given, ["run_command(git diff*)".into()].into());
    assert_eq!(it.rules.denied, ["read_file(*.env)", "write_file(src/**)", "edit_file(src/**)"].map(Into::into).into());
}

#[test]
fn a_mode_that_only_reads_or_is_unknown_forbids_every_change() {
    for (mode, read_only) in [
        ("permissionMode: plan", true),
        ("readonly: true", true),
        ("permissionMode: paln", true),
        ("permissionMode: default", false),
    ] {
        assert_eq!(fields(agent(mode)).rules.read_only, read_only, "{mode}");
    }
}

#[test]
fn other_programs_names_are_known_and_cosmetic_keys_and_skills_are_passed_over() {
    for tools in ["['read', 'search', 'execute']", "[read_file, grep_search, glob, run_shell_command]"] {
        let loaded = agent(&format!("color: red\ntools: {tools}"));
        assert_eq!(loaded.warnings, []);
        assert_eq!(fields(loaded).allowed_tools, named(&["read_file", "search_files", "find_files", "run_command"]));
    }
    let files = [("pdf/SKILL.md", &b"---\nname: pdf\n---\n"[..]), ("a.yaml", b"allowed_tools: [Read, Bash(ls:*)]")];
    assert_eq!(fields(load_with(Loader::new(), &files)).allowed_tools, named(&["Read", "Bash"]));
    let loaded = load_with(Loader::new().built_in_aliases_in_yaml(true), &files);
    assert_eq!((loaded.postures.len(), fields(loaded).allowed_tools), (1, named(&["read_file", "run_command"])));
}

#[test]
fn an_agent_file_has_a_schema_and_budgets_as_yaml_does() {
    let keys = "maxTurns: 3\noutput_schema:\n  properties:\n    tools: {type: array}\ndefaultBudget: {max_tokens: 500}\nmax_budget:\n  max_cost: 0.25";
    let it = fields(agent(keys));
    assert!(it.output_schema.is_some() && it.allowed_tools == Allowed::Inherit);
    assert_eq!((it.default_budget.turns, it.default_budget.tokens), (Some(3), Some(500.into())));
    assert_eq!(it.max_budget.cost.unwrap().micros(), 250_000);
    assert_eq!(agent("model: x\nmax_budget: {tokens: 5}").errors[0].line(), Some(4));
}
