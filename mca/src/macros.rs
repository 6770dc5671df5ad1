//! The macros that declare parameters and enumerations.

/// Declares a struct whose fields are parameters.
///
/// A field's name is appended to the prefix after `in`; each further `| "prefix"` gives every field
/// a synonym. The doc comment is the help. The keys of the optional `#[mca(...)]` are the methods
/// of [`Declaration`](crate::Declaration): `level`, `range`, `name`, `synonym`,
/// `deprecated_synonym` and `deprecated`. A field's type is any [`Value`](crate::Value).
#[macro_export]
macro_rules! params {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident in $($prefix:literal)|+ {
            $(
                $(#[doc = $help:literal])+
                $(#[mca($($key:ident $(= $argument:expr)?),* $(,)?)])?
                $field_vis:vis $field:ident: $type:ty = $default:expr
            ),* $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $name {
            $($(#[doc = $help])+ pub $field: $type,)*
        }

        impl ::core::default::Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $crate::Params for $name {
            fn declare(reader: &mut $crate::Reader<'_>) -> Self {
                const PREFIXES: &[&str] = &[$($prefix),+];
                Self {
                    $($field: reader.field::<$type>(
                        $crate::Declaration::new(PREFIXES, stringify!($field), concat!($($help),+))
                            $($(.$key($($argument)?))*)?,
                        $default,
                    ),)*
                }
            }
        }

        #[allow(dead_code)] // Few structs need all three.
        impl $name {
            /// The values that `settings` give, or the first thing wrong with them.
            pub fn read(settings: &$crate::Settings) -> ::core::result::Result<Self, $crate::Error> {
                $crate::Reader::read(settings)
            }

            /// Where the parameter of this full name was set, under that name or a synonym.
            pub fn origin(settings: &$crate::Settings, name: &str) -> Option<$crate::Origin> {
                $crate::Reader::origin::<Self>(settings, name)
            }

            /// Whether the parameter of this full name was set at all, even to its default.
            pub fn is_set(settings: &$crate::Settings, name: &str) -> bool {
                Self::origin(settings, name).is_some()
            }
        }
    };
}

/// Declares an enum that can be a parameter, set by a member's number or any of its names.
///
/// ```
/// weft_mca::enumeration! {
///     pub enum Mtu {
///         Small = 1 => "256B" | "256",
///         Large = 5 => "4k",
///     }
/// }
/// assert_eq!(weft_mca::Value::parse("4K"), Ok(Mtu::Large));
/// ```
#[macro_export]
macro_rules! enumeration {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident {
            $(
                $(#[$member_meta:meta])*
                $member:ident = $number:literal => $word:literal $(| $other:literal)*
            ),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name {
            $($(#[$member_meta])* $member = $number,)+
        }

        impl $crate::Value for $name {
            const TYPE: &'static str = "int";
            const CHOICES: &'static [(i64, &'static str)] = &[$(($number, $word)),+];

            fn parse(text: &str) -> ::core::result::Result<Self, String> {
                $(
                    let words = [$word, $($other,)* stringify!($number)];
                    if words.iter().any(|word| word.eq_ignore_ascii_case(text)) {
                        return Ok(Self::$member);
                    }
                )+
                Err(format!("expected one of {}", [$($word),+].join(", ")))
            }

            fn show(&self) -> String {
                match self { $(Self::$member => $word.to_owned(),)+ }
            }
        }
    };
}
