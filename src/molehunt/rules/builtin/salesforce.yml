title: Permission to administer or read all data granted
name: salesforce-administration-granted
level: high
tags: [attack.t1098.003]
logsource: {product: salesforce, service: audit}
detection:
  selection:
    Action|startswith: [PermSet, changedprofileforuser, profilePermChanged]
    Display|re: (?i)to System Administrator|(Modify ?All ?Data|View ?All ?Data|Manage ?Users|Weekly Data Export)\b.*to (enabled|on)
  condition: selection
molehunt:
  reason: 'granted a privilege: {change}'
  fields:
    change: [Display, Action]
    grantee: TargetUser
  persons: [grantee]
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator signed in as another user
name: salesforce-account-entered
level: high
tags: [attack.t1078.004]
logsource: {product: salesforce, service: audit}
detection:
  selection:
    Action: [suOrgAdminLogin, suloginaccessused]
  condition: selection
molehunt:
  reason: signed in as {account}
  fields:
    account: TargetUser
  defaults: {account: another user}
  observables: {account: user}
  administrative: true
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: One record of "Accounts removed in bulk"
name: salesforce-accounts-deleted-record
level: informational
logsource: {product: salesforce, service: audit}
detection:
  selection:
    Action: [deactivateduser, frozeuser]
  condition: selection
---
title: Accounts removed in bulk
name: salesforce-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: event_count
  rules: [salesforce-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10}
molehunt:
  reason: removed or suspended {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: salesforce-accounts-created-record
level: informational
logsource: {product: salesforce, service: audit}
detection:
  selection: {Action: createduser}
  condition: selection
---
title: Accounts created in bulk
name: salesforce-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: event_count
  rules: [salesforce-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: MFA method removed or bypassed
name: salesforce-mfa-removed
level: high
tags: [attack.t1556.006]
logsource: {product: salesforce, service: audit}
detection:
  selection:
    Action: [deleteTwoFactorInfo2, deleteTwoFactorWebAuthN, deleteAuthenticatorPairing, insertTwoFactorTempCode]
  condition: selection
molehunt:
  reason: removed or bypassed an MFA method of {account} with {operation}
  fields: {account: TargetUser, operation: Action}
  defaults: {account: a user}
  observables: {account: user}
  administrative: true
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Email address or federation id of a user changed
name: salesforce-identity-changed
level: medium
tags: [attack.t1098]
logsource: {product: salesforce, service: audit}
detection:
  selection:
    Action: [changedemail, changedfederationid]
  condition: selection
molehunt:
  reason: changed how {account} signs in with {operation}
  fields: {account: TargetUser, operation: Action}
  defaults: {account: a user}
  observables: {account: user}
  administrative: true
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: MFA requirement removed, or signing in as any user enabled
name: salesforce-authentication-weakened
level: high
tags: [attack.t1556.006]
logsource: {product: salesforce, service: audit}
detection:
  impersonation: {Action: overridegrantaccessenabledoff}
  requirement: {Display|re: '(?i)(multi|two).factor authentication.*from (enabled to disabled|on to off)'}
  waiver: {Display|contains: Waive}
  condition: impersonation or (requirement and not waiver)
molehunt:
  reason: 'weakened authentication: {change}'
  fields:
    change: [Display, Action]
    account: TargetUser
  persons: [account]
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Connected application installed
name: salesforce-application-connected
level: high
tags: [attack.t1528]
logsource: {product: salesforce, service: audit}
detection:
  selection: {Action: insertConnectedApplication}
  condition: selection
molehunt:
  reason: 'connected an application: {change}'
  fields:
    change: [Display, Action]
  next_step: Check the application's publisher and its queries, and revoke its tokens if nobody approved
    it.
---
title: One record of "Reports exported in bulk"
name: salesforce-reports-exported-record
level: informational
logsource: {product: salesforce, service: audit}
detection:
  log_file: {EVENT_TYPE: ReportExport}
  event: {Operation|startswith: ReportExported}
  condition: log_file or event
---
title: Reports exported in bulk
name: salesforce-reports-exported
level: high
tags: [attack.t1213.004]
correlation:
  type: event_count
  rules: [salesforce-reports-exported-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 15}
molehunt:
  reason: exported {value} report{s}
  next_step: Ask the user's manager whether this was part of their work, and check where the data went.
