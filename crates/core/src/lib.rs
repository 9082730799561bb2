//! The words that every layer shares, as types, and the few traits between layers. No I/O.

mod approval;
pub mod arguments;
mod cli;
mod duty;
mod engine;
pub mod front_matter;
mod ids;
mod journal;
mod message;
mod model;
mod notice;
mod recall;
mod run;
mod secret;
pub mod settings;
mod surface;
pub mod text;
mod tool;
mod usage;
mod venue;

pub use approval::{Answer, Approval, Question};
pub use cli::{Act, Ask, Assignment, Cli, CliTurn, Happening, Response, Resume};
pub use duty::{Duty, NOTHING_TO_SAY, covers, worth_saying};
pub use engine::{Engine, Event, Halt, Host, Outcome};
pub use ids::{ConversationId, PersonId, Place, RunId, WorkerId, unique_id};
pub use journal::{Entry, Origin, STEP_VERSION, Step};
pub use message::{Arguments, Image, MAX_IMAGE_BYTES, Message, Reply, ToolCall, ToolResult};
pub use model::{Model, ModelError, Request};
pub use notice::{Finding, Lang, Notice};
pub use recall::{EmbedError, Embedder, Occasion, Recall, Recalled};
pub use run::{Audience, Input, Lane, NewRun, Person, Picks, Role, Run, RunKind, Status};
pub use secret::{Redactor, Secret};
pub use surface::{Earlier, Part, Piece, PieceKind, SendError, Surface};
pub use tool::{Call, Concern, Effect, Shelf, SkillIndex, SkillName, Tool, ToolOutput, ToolSpec, Unconfined};
pub use usage::{Amount, Reservation, Usage};
pub use venue::{Briefing, Shorthand, Venue};
