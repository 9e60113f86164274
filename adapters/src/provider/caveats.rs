//! What a provider's model cannot do of a posture's settings, and which models bill past their holds.

use depute_messages::model::{Caveat, ModelSettings};

use super::family;
use super::vendor::Vendor;
use super::wire::extra;

pub(super) fn of(vendor: &Vendor, model: &str, settings: &ModelSettings) -> Vec<Caveat> {
    let mut caveats = extra::caveats(&settings.extra_body);
    if !settings.stop.is_empty() && !vendor.wire().takes_stop() {
        caveats.push(Caveat::Unsupported(
            "the Responses API has no field for `stop`; remove it, or at OpenAI name the model as openai-chat:NAME"
                .into(),
        ));
    }
    if let Some(asked) = settings.reasoning_effort {
        let sent = vendor.wire().nearest_effort(model, asked);
        if sent != asked {
            caveats.push(Caveat::Adjusted(format!("this API has no reasoning effort `{asked}`, so `{sent}` is sent")));
        }
    }
    // At xAI, a name that is not known here is taken for a model that reasons.
    if family::is_grok_reasoner(model) || (vendor.prefix == "xai" && !model.starts_with("grok-")) {
        caveats.push(Caveat::Overruns(
            "xAI bills reasoning outside the output limit, so a run can pass its limits on tokens and cost".into(),
        ));
    }
    if family::runs_own_tools(model) {
        caveats.push(Caveat::Overruns(
            "the provider runs and bills searches for this model, so a run can pass its limits on tokens and cost"
                .into(),
        ));
    }
    caveats
}
