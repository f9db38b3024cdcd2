title: Mail forwarded out of the domain
name: workspace-mail-forwarded
level: critical
tags: [attack.t1114.003]
logsource: {product: gcp, service: google_workspace}
detection:
  selection: {eventName: email_forwarding_out_of_domain}
  condition: selection
molehunt:
  reason: forwarded their mail to {destination}
  fields: {destination: molehunt.to}
  observables: {destination: email}
  external: destination
  next_step: Ask the mailbox's owner whether they know the destination, remove the forwarding, and
    trace what it sent.
---
title: Another user's mail monitored or dumped
name: workspace-mail-monitored
level: critical
tags: [attack.t1114.003]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: [CREATE_EMAIL_MONITOR, REQUEST_MAILBOX_DUMP]
  condition: selection
molehunt:
  reason: obtained a copy of the mail of {owner} with {operation}
  fields: {owner: USER_EMAIL, operation: eventName}
  observables: {owner: user}
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: Mail routing or content compliance changed
name: workspace-mail-routing-changed
level: high
tags: [attack.t1114.003]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: [CREATE_GMAIL_SETTING, CHANGE_GMAIL_SETTING, DELETE_GMAIL_SETTING]
    SETTING_NAME|contains: [ROUTING, ALIAS_TABLE, CONTENT_COMPLIANCE, MESSAGE_SECURITY_RULE]
  condition: selection
molehunt:
  reason: changed the domain's mail setting {item}
  fields:
    item: [doc_title, SETTING_NAME, RULE_NAME, ORG_UNIT_NAME, DOMAIN_NAME]
  observables: {item: resource}
  next_step: Ask the mailbox's owner whether they know the destination, remove the forwarding, and
    trace what it sent.
---
title: 2-Step Verification disabled or bypassed
name: workspace-mfa-disabled
level: high
tags: [attack.t1556.006]
logsource: {product: gcp, service: google_workspace}
detection:
  user:
    eventName: [TURN_OFF_2_STEP_VERIFICATION, UNENROLL_USER_FROM_STRONG_AUTH, UNENROLL_USER_FROM_TITANIUM,
      2sv_disable, titanium_unenroll]
  domain:
    eventName: [ENFORCE_STRONG_AUTHENTICATION, ALLOW_STRONG_AUTHENTICATION]
    NEW_VALUE: 'false'
  condition: user or domain
molehunt:
  reason: weakened 2-Step Verification with {operation}
  fields: {operation: eventName}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Rule, retention or hold removed
name: workspace-control-removed
level: high
tags: [attack.t1562.001]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: [DELETE_RULE, DELETE_ALERT, delete_retention_rule_begin, remove_litigation_hold_begin]
  condition: selection
molehunt:
  reason: removed a rule or hold with {operation}
  fields: {operation: eventName}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Super administrator granted
name: workspace-super-administrator-granted
level: critical
tags: [attack.t1098.003]
logsource: {product: gcp, service: google_workspace}
detection:
  privilege: {eventName: GRANT_ADMIN_PRIVILEGE}
  role:
    eventName: ASSIGN_ROLE
    ROLE_NAME: [_SEED_ADMIN_ROLE, Super Admin]
  condition: privilege or role
molehunt:
  reason: made {grantee} a super administrator
  fields: {grantee: USER_EMAIL}
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator role granted
name: workspace-administrator-granted
level: high
tags: [attack.t1098.003]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: [ASSIGN_ROLE, GRANT_DELEGATED_ADMIN_PRIVILEGES]
  condition: selection
molehunt:
  reason: granted {role} to {grantee}
  fields:
    role: [ROLE_NAME, eventName]
    grantee: USER_EMAIL
  observables: {grantee: user}
  administrative: true
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Domain-wide delegation granted
name: workspace-domain-wide-delegation
level: critical
tags: [attack.t1098.003]
logsource: {product: gcp, service: google_workspace}
detection:
  selection: {eventName: AUTHORIZE_API_CLIENT_ACCESS}
  condition: selection
molehunt:
  reason: let {application} act as any user, with the scopes {scope}
  fields:
    application: [app_name, OAUTH2_APP_NAME, APPLICATION_NAME, API_CLIENT_NAME]
    scope: [scope, API_SCOPES]
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Application permitted to read mail or files
name: workspace-data-access-consented
level: medium
tags: [attack.t1528]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: authorize
    scope|re: mail\.google\.com|auth/(gmail\.(readonly|modify|settings)|drive(\.readonly)?([^.\w]|$)|ediscovery)
  condition: selection
molehunt:
  reason: granted {application} the scopes {scope}
  fields:
    application: [app_name, OAUTH2_APP_NAME, APPLICATION_NAME, API_CLIENT_NAME]
    scope: [scope, API_SCOPES]
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Single sign-on or trusted domains changed
name: workspace-identity-provider-changed
level: high
tags: [attack.t1484.002]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: [CHANGE_SSO_SETTINGS, TOGGLE_SSO_ENABLED, ADD_TRUSTED_DOMAINS]
  condition: selection
molehunt:
  reason: changed whom the domain trusts with {operation}
  fields: {operation: eventName}
  next_step: Confirm that the organisation controls the provider, and review the sign-ins that it
    has vouched for.
---
title: Vault export, Takeout or data transfer
name: workspace-data-exported
level: high
tags: [attack.t1114.002]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: [create_export_begin, export_file_download, started_user_takeout, scheduled_user_takeout,
      downloaded_user_takeout, CUSTOMER_TAKEOUT_CREATED]
  condition: selection
molehunt:
  reason: exported data with {operation}
  fields: {operation: eventName}
  next_step: Find the request that authorised the export, and check its scope and where the result
    went.
---
title: Document made public on the web
name: workspace-document-published
level: high
tags: [attack.t1567]
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: change_document_visibility
    visibility: public_on_the_web
  condition: selection
molehunt:
  reason: made {item} public on the web
  fields:
    item: [doc_title, SETTING_NAME, RULE_NAME, ORG_UNIT_NAME, DOMAIN_NAME]
  observables: {item: resource}
  next_step: Check what the resource holds and who has accessed it, and withdraw the access unless
    it was approved.
---
title: One record of "Labels removed in bulk"
name: workspace-labels-removed-record
level: informational
logsource: {product: gcp, service: google_workspace}
detection:
  selection: {eventName: label_removed}
  condition: selection
---
title: Labels removed in bulk
name: workspace-labels-removed
level: high
tags: [attack.t1565.001]
correlation:
  type: value_count
  rules: [workspace-labels-removed-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 10, field: doc_id}
molehunt:
  reason: removed the label of {value} file{s}
  next_step: Restore the labels, and check whether the files were then downloaded, mailed or shared.
---
title: One record of "Documents printed in bulk"
name: workspace-bulk-printing-record
level: informational
logsource: {product: gcp, service: google_workspace}
detection:
  selection: {eventName: print}
  condition: selection
---
title: Documents printed in bulk
name: workspace-bulk-printing
level: high
tags: [attack.t1052]
correlation:
  type: value_count
  rules: [workspace-bulk-printing-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 40, field: doc_id}
molehunt:
  reason: printed {value} document{s}
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Accounts removed in bulk"
name: workspace-accounts-deleted-record
level: informational
logsource: {product: gcp, service: google_workspace}
detection:
  selection:
    eventName: [DELETE_USER, SUSPEND_USER]
  condition: selection
---
title: Accounts removed in bulk
name: workspace-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [workspace-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: USER_EMAIL}
molehunt:
  reason: removed or suspended {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: workspace-accounts-created-record
level: informational
logsource: {product: gcp, service: google_workspace}
detection:
  selection: {eventName: CREATE_USER}
  condition: selection
---
title: Accounts created in bulk
name: workspace-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: value_count
  rules: [workspace-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: USER_EMAIL}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
