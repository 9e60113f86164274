#![doc = include_str!("../README.md")]

pub use depute_messages::call::{Hold, SpendError};
pub use depute_messages::chat::{Finish, Message, Reply, ToolCall, ToolResult, Turn};
pub use depute_messages::event::{Event, EventKind};
pub use depute_messages::hook::{Hook, Veto};
pub use depute_messages::model::{
    AnyModel, AttachmentLimits, Caveat, Model, ModelError, ModelSettings, Progress, Purpose, RateLimits,
    ReasoningEffort, Request, TokenCount,
};
pub use depute_messages::output::{Output, Status};
pub use depute_messages::posture::{AgentDescriptor, Example, Posture};
pub use depute_messages::tool::{Effect, Tool, ToolError, ToolSpec};
pub use depute_messages::{
    Activity, Approval, Approver, Attachment, AttachmentError, Balance, Budget, Caller, CapabilitySet, ClosingAnswer,
    CompactionKind, Cost, Delegation, Funds, MapCounts, ParseChoiceError, ParseCostError, ParseIdError, PostureVersion,
    Price, ProblemKind, Problems, Refusal, Report, ResultHandle, RunId, RunProblem, SessionId, SessionReport,
    SessionView, Task, TokenUsage, Tokens, Usage, Write, WriteOutcome,
};
pub use depute_supervisor::{
    Account, BuildError, Events, ExtractError, Load, Map, MapBuilder, MapHandle, MapItem, MapProgress, MapResult,
    RestartPolicy, Run, RunBuilder, RunHandle, Runtime, RuntimeBuilder, StartError,
};

#[cfg(feature = "commands")]
pub use depute_adapters::commands::{Commands, CommandsError};
#[cfg(feature = "files")]
pub use depute_adapters::files::Workspace;
#[cfg(feature = "local")]
pub use depute_adapters::local::{Loading, LocalModel, LocalModelBuilder, LocalModelError};
#[cfg(feature = "providers")]
pub use depute_adapters::provider::{Provider, ProviderBuilder, ProviderError};

/// Postures from YAML files and Markdown agent files.
#[cfg(feature = "postures")]
pub mod postures {
    pub use depute_adapters::postures::{
        LoadError, Loaded, Loader, Problem, Reload, Watch, load_dirs, load_file, load_schema,
    };
}

/// The tools of MCP servers.
#[cfg(feature = "mcp")]
pub mod mcp {
    pub use depute_adapters::mcp::{Config, ConfigError, Servers, Warning};
}

/// Runs that outlive their process.
pub mod journal {
    #[cfg(feature = "postgres")]
    pub use depute_adapters::store::Postgres;
    #[cfg(feature = "sqlite")]
    pub use depute_adapters::store::Sqlite;
    pub use depute_messages::store::{Filter, Labels, Query, RunState, StoreError};
    pub use depute_supervisor::{
        GroupBy, Journal, Recording, RunSummary, Settlement, Span, SpanKind, StoredRun, StoredSession, Wait,
    };

    /// What it takes to write a store of your own.
    pub mod store {
        pub use depute_messages::store::{
            Appended, Batch, Claim, Draw, InboxUpdate, Lease, Listing, OpenItem, Store, StoreFuture,
        };
        pub use depute_messages::{Blob, Funds};
    }
}

/// Runs that wait for a person, for money or for a provider, and messages to a session that runs.
pub mod inbox {
    pub use depute_messages::inbox::{Answer, Decision, InboxError, Item, ItemId, ItemKind, UserMessage};
    pub use depute_messages::store::InboxQuery;
}

/// Children that run on other machines.
pub mod pools {
    #[cfg(feature = "nats")]
    pub use depute_adapters::nats::{Nats, NatsBuilder};
    pub use depute_messages::remote::PoolError;
    pub use depute_supervisor::Worker;
}

/// The host's code around each delegation.
pub mod middleware {
    pub use depute_adapters::middleware::{Audit, AuditRecord, RateLimit, Retry, Routes};
    pub use depute_messages::middleware::{Middleware, Next, Outcome};
}

/// What a run could do, as [`Runtime::survey`] works it out.
pub mod survey {
    pub use depute_supervisor::{Obstacle, RefusedRoutes, Standing, Survey};
}

/// Tests a coordinator with no network.
pub mod testing {
    pub use depute_adapters::testing::{
        MemoryStore, RecordedTool, ScriptedChild, ScriptedModel, TestSession, check_store,
    };
    pub use depute_supervisor::{Checkpoint, Difference, Fault, Replay};
}

#[cfg(all(doctest, feature = "providers"))]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingPage;

#[cfg(all(doctest, feature = "mcp", feature = "providers"))]
#[doc = include_str!("../docs/mcp.md")]
struct McpPage;

#[cfg(all(doctest, feature = "providers", feature = "sqlite", feature = "postgres"))]
#[doc = include_str!("../docs/journal.md")]
struct JournalPage;

#[cfg(all(doctest, feature = "files", feature = "nats", feature = "providers"))]
#[doc = include_str!("../docs/pools.md")]
struct PoolsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/long-work.md")]
struct LongWorkPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/pausing.md")]
struct PausingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/attachments.md")]
struct AttachmentsPage;

#[cfg(all(doctest, feature = "commands"))]
#[doc = include_str!("../docs/commands.md")]
struct CommandsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/testing.md")]
struct TestingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/chat.md")]
struct ChatPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/batches.md")]
struct BatchesPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/tools.md")]
struct ToolsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/steering.md")]
struct SteeringPage;
