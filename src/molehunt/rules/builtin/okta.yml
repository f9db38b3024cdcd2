title: Log stream stopped
name: okta-log-stream-stopped
level: critical
tags: [attack.t1562.008]
logsource: {product: okta, service: okta}
detection:
  selection:
    eventType: [system.log_stream.lifecycle.deactivate, system.log_stream.lifecycle.delete]
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: stopped the log stream {item}
  fields: {item: target.displayName}
  observables: {item: resource}
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: Sign-on policy, network zone or authenticator removed
name: okta-policy-removed
level: high
tags: [attack.t1556.009]
logsource: {product: okta, service: okta}
detection:
  selection:
    eventType: [policy.lifecycle.deactivate, policy.lifecycle.delete, policy.rule.deactivate, policy.rule.delete,
      application.policy.sign_on.rule.delete, zone.deactivate, zone.delete, zone.remove_blacklist,
      security.authenticator.lifecycle.deactivate, system.mfa.factor.deactivate]
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: removed the access control {item} ({operation})
  fields: {item: target.displayName, operation: eventType}
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Another user's MFA reset
name: okta-mfa-reset
level: high
tags: [attack.t1556.006]
logsource: {product: okta, service: okta}
detection:
  reset:
    eventType: [user.mfa.factor.reset_all, user.mfa.factor.deactivate, user.mfa.factor.suspend]
  own: {target.alternateId|fieldref: actor.alternateId}
  failed:
    outcome.result: [FAILURE, DENY]
  condition: reset and not own and not failed
molehunt:
  reason: reset multi-factor authentication for {account}
  fields: {account: target.alternateId}
  observables: {account: user}
  administrative: true
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Super administrator granted
name: okta-super-administrator-granted
level: critical
tags: [attack.t1098.003]
logsource: {product: okta, service: okta}
detection:
  selection:
    eventType: [user.account.privilege.grant, group.privilege.grant]
    debugContext.debugData.privilegeGranted|contains: Super
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: granted {role} to {grantee}
  fields:
    role: debugContext.debugData.privilegeGranted
    grantee: [target.alternateId, target.displayName]
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator role granted
name: okta-administrator-granted
level: high
tags: [attack.t1098.003]
logsource: {product: okta, service: okta}
detection:
  grant:
    eventType: [user.account.privilege.grant, group.privilege.grant]
  reader:
    debugContext.debugData.privilegeGranted|re: (?i)^(Read.only|Report) admin\w*$
  failed:
    outcome.result: [FAILURE, DENY]
  condition: grant and not reader and not failed
molehunt:
  reason: granted {role} to {grantee}
  fields:
    role: debugContext.debugData.privilegeGranted
    grantee: [target.alternateId, target.displayName]
  observables: {grantee: user}
  administrative: true
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: API token or client secret created
name: okta-credential-created
level: high
tags: [attack.t1098.001]
logsource: {product: okta, service: okta}
detection:
  selection:
    eventType: [system.api_token.create, app.oauth2.credentials.lifecycle.create]
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: created the API credential {item}
  fields: {item: target.displayName}
  observables: {item: resource}
  next_step: Ask the owner whether they expect the credential, and revoke it if not.
---
title: Application granted an Okta API scope
name: okta-api-scope-consented
level: high
tags: [attack.t1528]
logsource: {product: okta, service: okta}
detection:
  selection: {eventType: app.oauth2.admin.consent.grant}
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: granted {application} access to Okta's API
  fields: {application: target.displayName}
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Identity provider added or changed
name: okta-identity-provider-added
level: high
tags: [attack.t1484.002]
logsource: {product: okta, service: okta}
detection:
  selection:
    eventType: [system.idp.lifecycle.create, system.idp.lifecycle.activate, system.idp.lifecycle.update]
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: added or changed the identity provider {item}
  fields: {item: target.displayName}
  observables: {item: resource}
  next_step: Confirm that the organisation controls the provider, and review the sign-ins that it
    has vouched for.
---
title: Impersonation session started
name: okta-session-impersonated
level: high
tags: [attack.t1078.004]
logsource: {product: okta, service: okta}
detection:
  selection: {eventType: user.session.impersonation.initiate}
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: started an impersonation session as {account}
  fields: {account: target.alternateId}
  observables: {account: user}
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: User reported suspicious activity
name: okta-suspicious-activity-reported
level: high
tags: [attack.t1078.004]
logsource: {product: okta, service: okta}
detection:
  selection: {eventType: user.account.report_suspicious_activity_by_enduser}
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
molehunt:
  reason: reported activity on their account that was not theirs
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: One record of "Push notifications denied repeatedly"
name: okta-mfa-fatigue-record
level: informational
logsource: {product: okta, service: okta}
detection:
  selection: {eventType: user.mfa.okta_verify.deny_push}
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
---
title: Push notifications denied repeatedly
name: okta-mfa-fatigue
level: high
tags: [attack.t1621]
correlation:
  type: event_count
  rules: [okta-mfa-fatigue-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 5}
molehunt:
  reason: denied {value} push notification{s}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: One record of "Accounts removed in bulk"
name: okta-accounts-deleted-record
level: informational
logsource: {product: okta, service: okta}
detection:
  selection:
    eventType: [user.lifecycle.deactivate, user.lifecycle.delete.initiated, user.lifecycle.suspend]
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
---
title: Accounts removed in bulk
name: okta-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [okta-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: target.alternateId}
molehunt:
  reason: removed or suspended {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: okta-accounts-created-record
level: informational
logsource: {product: okta, service: okta}
detection:
  selection: {eventType: user.lifecycle.create}
  failed:
    outcome.result: [FAILURE, DENY]
  condition: selection and not failed
---
title: Accounts created in bulk
name: okta-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: value_count
  rules: [okta-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: target.alternateId}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
