//! Which URLs and headers may be neither stored nor printed.

/// The keys of a query that are known to hold no secret.
const HARMLESS: [&str; 3] = ["api-version=", "sslmode=", "sslrootcert="];

/// It errs towards yes, since a password with an unescaped `@` or `?` has no sure end. A path is taken to hold none.
pub(super) fn may_hold_secret(url: &str) -> bool {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    // A user with no password is a token, except to PostgreSQL.
    let is_only_a_name = |user: &str| matches!(scheme, "postgres" | "postgresql") && !user.contains([':', '%']);
    url.contains('@') && !rest.rsplit_once('@').is_some_and(|(user, _)| is_only_a_name(user))
        || url.split(['?', '&', '#']).skip(1).any(|pair| !HARMLESS.iter().any(|key| pair.starts_with(key)))
}

/// Whether the value of a header has anything but `${VAR}`, after a scheme such as `Bearer`.
pub(super) fn header_may_hold_secret(value: &str) -> bool {
    let value = ["Bearer ", "Basic ", "Token "].iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value);
    let variable = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    !variable.is_some_and(|name| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'))
}

#[cfg(test)]
mod tests {
    use super::may_hold_secret;

    #[test]
    fn credentials_and_unknown_queries_are_secret_and_plain_addresses_are_not() {
        for url in [
            "https://token@host/v1",
            "https://host/v1?api-version=1&key=k",
            "https://host/v1#key",
            "token@host,nats://other",
            "nats://host,nats://me:p@other",
            "postgres://me:p?@w@host/db",
            "postgres://me%3Ap@host/db",
            "postgres://host/db?sslmode=require&p%61ssword=p",
        ] {
            assert!(may_hold_secret(url), "{url}");
        }
        for url in [
            "https://host:8080/v1?api-version=1",
            "nats://host:4222,nats://other:4222",
            "postgres://me@host:5432/db?sslmode=verify-full&sslrootcert=/ca.crt",
        ] {
            assert!(!may_hold_secret(url), "{url}");
        }
    }
}
