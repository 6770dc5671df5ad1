//! Reads the tables in `abi/`. Each begins with a description of its own format.

/// Everything that the standard ABI fixes.
pub struct Abi {
    pub constants: Vec<Section<Constant>>,
    pub callbacks: Vec<Function>,
    pub chapters: Vec<Section<Function>>,
}

pub struct Section<T> {
    pub heading: &'static str,
    pub items: Vec<T>,
}

pub struct Constant {
    pub name: &'static str,
    pub value: &'static str,
    pub text: &'static str,
}

pub struct Function {
    /// Without `MPI_`.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    /// `None` for an error code.
    pub returns: Option<&'static str>,
}

pub struct Parameter {
    pub kind: Type,
    pub name: &'static str,
    /// Such as `[]` or `[][3]`.
    pub brackets: &'static str,
}

#[derive(Clone, Copy)]
pub struct Type {
    pub constant: bool,
    /// Without `MPI_`.
    pub base: &'static str,
    pub stars: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    LargeCount,
}

/// The kinds of handle, each with its name in `MPI_<name>_toint`.
pub const HANDLES: [(&str, &str); 11] = [
    ("Comm", "Comm"),
    ("Datatype", "Type"),
    ("Errhandler", "Errhandler"),
    ("File", "File"),
    ("Group", "Group"),
    ("Info", "Info"),
    ("Message", "Message"),
    ("Op", "Op"),
    ("Request", "Request"),
    ("Session", "Session"),
    ("Win", "Win"),
];

/// The handles of the tool interface.
pub const TOOL_HANDLES: [&str; 6] = [
    "T_enum",
    "T_cvar_handle",
    "T_pvar_handle",
    "T_pvar_session",
    "T_event_instance",
    "T_event_registration",
];

impl Abi {
    pub fn read() -> Self {
        let callbacks = sections(include_str!("../abi/callbacks.txt"), Function::forms);
        Self {
            constants: sections(include_str!("../abi/constants.txt"), |line| [Constant::new(line)]),
            callbacks: callbacks.into_iter().flat_map(|section| section.items).collect(),
            chapters: sections(include_str!("../abi/functions.txt"), Function::forms),
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.chapters.iter().flat_map(|chapter| &chapter.items)
    }
}

fn sections<I: IntoIterator>(
    text: &'static str,
    parse: impl Fn(&'static str) -> I,
) -> Vec<Section<I::Item>> {
    let mut sections = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.strip_prefix('[') {
            Some(rest) => {
                sections.push(Section { heading: rest.trim_end_matches(']'), items: vec![] })
            }
            None => sections.last_mut().expect("a heading comes first").items.extend(parse(line)),
        }
    }
    sections
}

impl Constant {
    fn new(line: &'static str) -> Self {
        let (name, rest) = line.split_once(' ').expect("a constant has a value");
        let (value, text) = rest.split_once(' ').unwrap_or((rest, ""));
        Self { name, value, text }
    }
}

impl Function {
    /// The one or two functions that a line stands for.
    fn forms(line: &'static str) -> Vec<Self> {
        let large = line.contains('|').then(|| Self::new(line, Form::LargeCount));
        [Self::new(line, Form::Plain)].into_iter().chain(large).collect()
    }

    fn new(line: &'static str, form: Form) -> Self {
        let (name, rest) = line.split_once('(').expect("a function has a parameter list");
        let (list, rest) = rest.split_once(')').expect("a parameter list ends");
        let named = list.split(", ").filter(|text| !["", "..."].contains(text));
        Self {
            name: format!("{name}{}", if form == Form::LargeCount { "_c" } else { "" }),
            parameters: named.map(|text| Parameter::new(text, form)).collect(),
            variadic: list.ends_with("..."),
            returns: rest.strip_prefix(" -> "),
        }
    }

    /// The name of the plain form.
    pub fn family(&self) -> &str {
        self.name.strip_suffix("_c").unwrap_or(&self.name)
    }
}

impl Parameter {
    fn new(text: &'static str, form: Form) -> Self {
        let (kind, declarator) = text.rsplit_once(' ').expect("a parameter has a type and a name");
        let (name, brackets) =
            declarator.split_at(declarator.find('[').unwrap_or(declarator.len()));
        let mut kind = Type::new(kind);
        if let Some((plain, large)) = kind.base.split_once('|') {
            kind.base = if form == Form::Plain { plain } else { large };
        }
        Self { kind, name, brackets }
    }
}

impl Type {
    pub fn new(text: &'static str) -> Self {
        let unqualified = text.strip_prefix("const ");
        let pointer = unqualified.unwrap_or(text);
        let base = pointer.trim_end_matches('*');
        Self { constant: unqualified.is_some(), base, stars: pointer.len() - base.len() }
    }

    /// Whether C itself has the base type.
    pub fn is_builtin(self) -> bool {
        self.base.starts_with(char::is_lowercase)
    }

    pub fn is_callback(self) -> bool {
        self.base.contains("_function")
    }
}
