"""Grain types, and each field's short key and kind (OMS §3.1, §6, §7, §14.2)."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Field(NamedTuple):
    name: str
    key: str
    kind: str


def _table(text: str) -> dict[str, Field]:
    rows = (Field(*row.split(":")) for row in text.split())
    return {field.name: field for field in rows}


TYPE_BYTES = {
    name: number
    for number, name in enumerate(
        "fact event state workflow tool observation goal reasoning consensus consent skill"  # noqa: SIM905
        " recommendation trigger".split(),
        start=1,
    )
}
OLDER_TYPES = {
    "belief": "fact",
    "episode": "event",
    "checkpoint": "state",
    "action": "tool",
    "tool_call": "tool",
}

# Kept by a store beside the grain, never inside it (§5.6).
INDEX_FIELDS = frozenset(
    (
        "superseded_by",
        "system_valid_to",
        "verification_status",
        "rec_status",
        "access_count",
        "last_accessed_at",
    )
)

# What a reader needs in order to judge a disclosed grain (§10.2).
NOT_ELIDABLE = frozenset(
    (
        *("type", "relation", "confidence", "created_at", "goal_state", "source_type", "priority"),
        *("observer_type", "observation_mode", "observation_scope", "compression_ratio"),
        *("_elided", "_disclosure_of"),
    )
)

# Kinds: `share` is a float from 0 to 1, `count` an integer from 0, `time` epoch milliseconds,
# `texts` an array of strings, `maps` an array of maps, `claim` a string or a map.
_FIELDS = _table("""
type:t:text subject:s:text relation:r:text object:o:claim confidence:c:share source_type:st:text
created_at:ca:time temporal_type:tt:text valid_from:vf:time valid_to:vt:time
system_valid_from:svf:time system_valid_to:svt:time context:ctx:map superseded_by:sb:text
contradicted:ct:bool importance:im:share author_did:adid:text namespace:ns:text user_id:user:text
structural_tags:tags:texts derived_from:df:array consolidation_level:cl:count
success_count:sc:count failure_count:fc:count provenance_chain:pc:maps origin_did:odid:text
origin_namespace:ons:text content_refs:cr:maps embedding_refs:er:maps related_to:rt:maps
_elided:_e:map _disclosure_of:_do:text invalidation_policy:ip:map
supersession_justification:sj:text supersession_auth:sa:array owner:own:map category:cat:count
run_id:rid:text role:role:text access_count:ac:count last_accessed_at:laa:time
timestamp_ms:tms:time observer_did:obsdid:text subject_did:sdid:text session_id:sid2:text
entity_id:eid:text epistemic_status:epstat:text verification_status:vstatus:text
rec_status:rstat:text requires_human_review:rhr:bool processing_basis:pbasis:text
identity_state:idst:text license:lic:text trusted_timestamp:tts:map invalidation_type:itype:text
invalidation_reason:ireason:text invalidation_initiator:iinit:text retention_policy:rpol:map
recall_priority:rpri:text embedding_text:et:text

content:content:text consolidated:consolidated:bool content_blocks:cblocks:maps model_id:mdl:text
stop_reason:stopr:text token_usage:toku:map parent_message_id:pmid:text

plan:plan:texts history:history:maps

nodes:nodes:texts edges:edges:maps bindings:bind:map retries:retries:map

tool_phase:aphase:text tool_name:tn:text input:inp:map is_error:iserr:bool tool_call_id:tcid:text
call_batch_id:cbid:text tool_type:ttype:text tool_version:tver:text execution_mode:emode:text
code:code:text stdout:out:text stderr:err2:text exit_code:xc:int interpreter_id:iid:text
error:err:text error_type:etype:text duration_ms:dur:count parent_task_id:ptid:text
tool_description:tdesc:text input_schema:isch:map output_schema:osch:map strict:strict:bool

observer_id:oid:text observer_type:otype:text frame_id:fid:text sync_group:sg:text
observation_mode:omode:text observation_scope:oscope:text observer_model:omdl:text
compression_ratio:ocmp:float

description:desc:text goal_state:gs:text criteria:crit:texts criteria_structured:crs:maps
priority:pri:int parent_goals:pgs:texts state_reason:sr:text satisfaction_evidence:se:texts
progress:prog:share delegate_to:dto:text delegate_from:dfo:text expiry_policy:ep:text
recurrence:rec:text evidence_required:evreq:count rollback_on_failure:rof:texts
allowed_transitions:atr:texts depends_on:depg:texts assigned_agent:asgn:text
expected_output:expout:text output_grain:outg:text deadline:dline:time

grantee_did:gdid:text scope:scope:texts is_withdrawal:isw:bool basis:basis:text
jurisdiction:jur:text prior_consent:pcon:text witness_dids:wdids:texts

premises:prem:texts conclusion:conc:text inference_method:imethod:text
alternatives_considered:altc:maps thinking_content:think:text thinking_redacted:tredact:bool
statistical_context:statctx:map software_environment:swenv:map parameter_set:params:map
random_seed:rseed:int

participating_observers:pobs:texts threshold:thold:count agreement_count:agcnt:count
dissent_count:discnt:count dissent_grains:disgrn:texts agreed_content:agcon:any

authorized_namespaces:ans:texts authorized_types:atypes:array authorized_tools:atools:texts
delegation_depth:ddepth:count delegation_expiry:dexp:time context_grains:cgrains:texts
return_to:retdid:text

name:skname:text instructions:instr:text when_to_use:wtu:text version:sver:text
allowed_tools:atls:texts resources:res:texts dependencies:deps:texts input_modalities:imod:texts
output_modalities:omod:texts domain:dom:text holder_did:hdid:text proficiency:prof:share
practice_count:prcnt:count last_practiced_at:lpa:time strategies:strat:maps transferable:xfer:bool

target_ref:tref:text analyzer:anlz:map summary:summ:map dedup_key:ddk:text proposal_cal:pcal:text
proposal_edit:pedit:map proposal_data:pdata:map severity:sev:text metric_snapshot:msnap:map
evidence_query:evq:text

kind:aknd:text workflow:twf:text connector:tcon:text enabled:tena:bool interval_secs:tint:count
cron:tcron:text at_ms:tat:time predicate:tpred:map members:tmem:map correlate:tcorr:text
window_ms:twin:count concurrency:tconc:text catchup:tcatch:text config:tcfg:map
""")

# The names that two types spell differently.
_BY_TYPE = {
    "tool": _FIELDS | _table("content:cnt:any"),
    "trigger": _FIELDS | _table("scope:tscp:text dedup_key:tdk:texts"),
}

# The maps inside these arrays have fields of their own.
NESTED = {
    "content_refs": _table(
        "uri:u:text modality:m:text mime_type:mt:text size_bytes:sz:count checksum:ck:text"
        " metadata:md:map"
    ),
    "embedding_refs": _table(
        "vector_id:vi:text model:mo:text dimensions:dm:count modality_source:ms:text"
        " distance_metric:di:text chunk_index:ci:count chunk_text:ct:text chunk_strategy:cs:text"
        " chunk_overlap:co:count"
    ),
    "related_to": _table("hash:h:text relation_type:rl:text weight:w:share"),
    "edges": _table("src:src:text dst:dst:text cond:cond:text max_cycles:mxc:count"),
    "provenance_chain": _table("weight:weight:share"),
}


def standard_type(name: str) -> str | None:
    """Today's name for a type, or None if it is not a standard one."""
    name = OLDER_TYPES.get(name, name)
    return name if name in TYPE_BYTES else None


def context_of(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Empty if it is absent, or is no map, as it may be in an imported grain."""
    context = fields.get("context")
    return context if isinstance(context, dict) else {}


def fields_of(type_name: str) -> dict[str, Field]:
    return _BY_TYPE.get(standard_type(type_name) or "", _FIELDS)
