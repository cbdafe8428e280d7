//! The fence's tag, and the made-up tools by which DSH tells the model of a fence that did not run.

pub const TAG: &str = "dsh-tool";
/// The call that stands for a fence that cannot be read. DSH rejects it by name, which tells the model what to mend.
pub const MALFORMED: &str = "dsh-tool_block_must_be_a_JSON_array_of_name_and_arguments";
/// The call that follows a fence which may be a call or an example. The fence stays text, and DSH's rejection of this
/// name tells the model that nothing ran.
pub const NOT_RUN: &str = "dsh-tool_block_not_run_put_it_unindented_outside_code_blocks";
