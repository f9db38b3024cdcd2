title: Multi-factor authentication disabled
name: box-mfa-disabled
level: high
tags: [attack.t1556.006]
logsource: {product: box, service: audit}
detection:
  selection: {event_type: DISABLE_MULTI_FACTOR_AUTH}
  condition: selection
molehunt:
  reason: disabled multi-factor authentication for {account}
  fields:
    account: [source.login, source.user_email, source.name]
  observables: {account: user}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Retention or legal hold removed
name: box-retention-removed
level: high
tags: [attack.t1562.001]
logsource: {product: box, service: audit}
detection:
  selection:
    event_type: [LEGAL_HOLD_POLICY_DELETE, LEGAL_HOLD_ASSIGNMENT_DELETE, DATA_RETENTION_REMOVE_RETENTION]
  condition: selection
molehunt:
  reason: removed the retention of {item} with {operation}
  fields:
    item: [source.item_name, source.name]
    operation: event_type
  observables: {item: resource}
  persons: [item]
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Administrator role changed
name: box-administrator-changed
level: high
tags: [attack.t1098.003]
logsource: {product: box, service: audit}
detection:
  selection: {event_type: CHANGE_ADMIN_ROLE}
  condition: selection
molehunt:
  reason: changed the administrator role of {grantee}
  fields:
    grantee: [source.login, source.user_email, source.name]
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator signed in to a user's account
name: box-account-entered
level: high
tags: [attack.t1078.004]
logsource: {product: box, service: audit}
detection:
  selection: {event_type: ADMIN_LOGIN}
  condition: selection
molehunt:
  reason: signed in to the account of {account} as an administrator
  fields:
    account: [source.login, source.user_email, source.name]
  observables: {account: user}
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: Application authorised or given a key
name: box-application-authorised
level: high
tags: [attack.t1098.001]
logsource: {product: box, service: audit}
detection:
  selection:
    event_type: [APPLICATION_PUBLIC_KEY_ADDED, ENTERPRISE_APP_AUTHORIZATION_UPDATE]
  condition: selection
molehunt:
  reason: authorised {application} with {operation}
  fields:
    application: [source.name, additional_details.service_name]
    operation: event_type
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: One record of "Watermarks removed in bulk"
name: box-watermarks-removed-record
level: informational
logsource: {product: box, service: audit}
detection:
  selection: {event_type: WATERMARK_LABEL_DELETE}
  condition: selection
---
title: Watermarks removed in bulk
name: box-watermarks-removed
level: high
tags: [attack.t1565.001]
correlation:
  type: event_count
  rules: [box-watermarks-removed-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 10}
molehunt:
  reason: removed the watermark of {value} file{s}
  next_step: Restore the labels, and check whether the files were then downloaded, mailed or shared.
---
title: One record of "Accounts removed in bulk"
name: box-accounts-deleted-record
level: informational
logsource: {product: box, service: audit}
detection:
  selection: {event_type: DELETE_USER}
  condition: selection
---
title: Accounts removed in bulk
name: box-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: event_count
  rules: [box-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10}
molehunt:
  reason: removed or suspended {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: box-accounts-created-record
level: informational
logsource: {product: box, service: audit}
detection:
  selection: {event_type: NEW_USER}
  condition: selection
---
title: Accounts created in bulk
name: box-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: event_count
  rules: [box-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: Box Shield reports an anomalous download
name: box-anomalous-download
level: high
tags: [attack.t1530]
logsource: {product: box, service: audit}
detection:
  selection: {event_type: SHIELD_ALERT, additional_details.shield_alert.rule_category: Anomalous Download}
  condition: selection
molehunt:
  reason: was reported by Box Shield for an anomalous download
  next_step: Ask the user's manager whether this was part of their work, and check where the data went.
---
title: Sharing or download policy violated
name: box-policy-violated
level: high
tags: [attack.t1537]
logsource: {product: box, service: audit}
detection:
  selection:
    event_type: [CONTENT_WORKFLOW_SHARING_POLICY_VIOLATION, CONTENT_WORKFLOW_ABNORMAL_DOWNLOAD_ACTIVITY]
  condition: selection
molehunt:
  reason: violated a content policy {times} ({operation})
  fields: {operation: event_type}
  next_step: Ask the user's manager whether this was part of their work, and check where the data went.
---
title: One record of "Downloads or invitations blocked repeatedly"
name: box-transfers-blocked-record
level: informational
logsource: {product: box, service: audit}
detection:
  selection:
    event_type: [SHIELD_DOWNLOAD_BLOCKED, SHIELD_EXTERNAL_COLLAB_INVITE_BLOCKED]
  condition: selection
---
title: Downloads or invitations blocked repeatedly
name: box-transfers-blocked
level: high
tags: [attack.t1537]
correlation:
  type: event_count
  rules: [box-transfers-blocked-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 10}
molehunt:
  reason: made {value} attempt{s} to download or share that Box Shield blocked
  next_step: Check what the user tried to take, and whether they succeeded by another route.
---
title: One record of "Classifications removed in bulk"
name: box-labels-removed-record
level: informational
logsource: {product: box, service: audit}
detection:
  selection: {event_type: METADATA_INSTANCE_DELETE, additional_details|contains: securityClassification}
  condition: selection
---
title: Classifications removed in bulk
name: box-labels-removed
level: high
tags: [attack.t1565.001]
correlation:
  type: event_count
  rules: [box-labels-removed-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 10}
molehunt:
  reason: removed the classification of {value} item{s}
  next_step: Restore the classifications, and check whether the items were then shared or downloaded.
